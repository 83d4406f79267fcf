package protocol

import (
	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
)

// Verb says what a Request asks for. A connection has one Request, and then its replies.
type Verb string

// The verbs. Those about a log, but for Drop, come with the descriptor of its folder, and start keeping it.
const (
	// Hello gets a Status. The connection then stays open, so that its end tells of the helper's. A second Status says that it is leaving.
	Hello Verb = "hello"
	// Keep also has the descriptors of the container's pipes, if they are known.
	Keep Verb = "keep"
	// Follow gets a reply when the output so far has been moved, and another whenever the log has grown. It ends with the log.
	Follow Verb = "follow"
	// Finish moves the last output.
	Finish Verb = "finish"
	// Drop lets go of a log.
	Drop Verb = "drop"
	// SetNames gets a reply once DNS is answered as the settings say.
	SetNames Verb = "setNames"
	// SetLocalNames is SetNames for names.Local. As a verb of its own, it is refused by a helper that does not know it.
	SetLocalNames Verb = "setLocalNames"
	// SetIngress gets a reply once the helper listens as the settings say.
	SetIngress Verb = "setIngress"
	// IngressFailures gets a Status that has only those.
	IngressFailures Verb = "ingressFailures"
	// HandOver comes from a successor. The helper lets go of the logs and the lock, and replies with its sockets, those for DNS first.
	// When the connection ends, it finishes the questions and connections that it has, and exits.
	HandOver Verb = "handOver"
	// Quit ends the helper for good. The reply comes when it has let go of everything.
	Quit Verb = "quit"
)

// Request is the first message of a connection.
type Request struct {
	Verb    Verb             `json:"verb"`
	Log     logs.Log         `json:"log,omitzero"`
	Names   names.Settings   `json:"names,omitzero"`
	Ingress routing.Settings `json:"ingress,omitzero"`
}

// Reply is every other message.
type Reply struct {
	// Error is empty after a success.
	Error  string `json:"error,omitempty"`
	Status Status `json:"status,omitzero"`
}

// Status is what a helper says of itself.
type Status struct {
	Version string `json:"version"`
	Build   string `json:"build"`
	// Leaving means that it has been told to end, and waits a moment for a successor.
	Leaving bool `json:"leaving,omitempty"`
	// Logs is how many it keeps, and AnswersDNS whether it listens for questions.
	Logs       int  `json:"logs"`
	AnswersDNS bool `json:"answersDNS"`
	// ServesHTTP says whether it listens for Ingresses or health checks.
	ServesHTTP      bool              `json:"servesHTTP,omitempty"`
	IngressFailures []routing.Failure `json:"ingressFailures,omitempty"`
}
