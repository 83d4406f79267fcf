package control

import (
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"berth/internal/agent/volume/persistent"
	"berth/runtime"
	"berth/status"
	"berth/status/workloads"
)

// Target names a container as a person would. Empty fields are filled in where that is unambiguous.
type Target struct {
	// Name is a pod's or a workload's, NAMESPACE/POD, or KIND/NAME.
	Namespace, Name, Container string
}

// Request is the first message on a connection. It has one of the operations set.
type Request struct {
	Target   Target
	Pods     bool
	Describe bool
	Restart  bool
	Logs     *LogsRequest
	Exec     *ExecRequest
	Debug    *DebugRequest
	Get      *GetRequest
	// Run makes a Job of a CronJob, and follows it.
	Run bool
	// Refresh has the manifests read anew, and Outstanding asks what keeps their contents from running.
	Refresh, Outstanding bool
	// MissingVolumes asks for the bound volumes whose folders are lost.
	MissingVolumes bool
}

// LogsRequest selects output of the present run, or of the previous one.
type LogsRequest struct {
	runtime.LogRequest
	Previous bool
}

// ExecRequest describes a command.
type ExecRequest struct {
	Command    []string
	Stdin, TTY bool
}

// DebugRequest describes a command to run beside the target's container.
type DebugRequest struct {
	ExecRequest
	Image string
}

// PodRow is one line of the list of pods.
type PodRow struct {
	Namespace, Name, State, IP, Why string
	// Workload is KIND/NAME for a pod of the manifests' workloads.
	Workload          string
	Ready, Containers int
	Restarts          int32
	Started           time.Time
	// CPU is the total that the running containers have used, and Memory their working set in bytes.
	CPU    time.Duration
	Memory int64
}

// input is each later message from the client.
type input struct {
	Stdin    []byte `json:",omitempty"`
	StdinEnd bool   `json:",omitempty"`
	Resize   *runtime.TerminalSize
}

// output is each message from the agent. The last has a Result.
type output struct {
	Stdout, Stderr []byte `json:",omitempty"`
	Result         *Result
}

// Result is how an operation ended.
type Result struct {
	Error       string
	ExitCode    int32
	Pods        []PodRow
	Description *status.Description
	Object      *ObjectDescription
	Tables      []Table
	Outstanding []workloads.Item
	// Restarted names a workload, and is "" for a pod.
	Restarted string
	// Warnings tell of the manifests that are not in force.
	Warnings       []string
	MissingVolumes []persistent.Report
}

// sender writes whole messages from any goroutine.
type sender[Message input | output] struct {
	mu      sync.Mutex
	encoder *json.Encoder
}

func (s *sender[Message]) send(message Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.encoder.Encode(message); err != nil {
		return fmt.Errorf("sending to the control socket: %w", err)
	}
	return nil
}

// writerFunc makes each write a message.
type writerFunc func(data []byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
