package lifecycle

import (
	"strings"
	"time"

	"berth/runtime"
)

// stepKind names a thing that a worker can do. The names appear in logs and metrics.
type stepKind string

const (
	stepImage         stepKind = "image"
	stepTurn          stepKind = "turn"
	stepSandbox       stepKind = "sandbox"
	stepNetwork       stepKind = "network"
	stepPorts         stepKind = "ports"
	stepCreate        stepKind = "create"
	stepStart         stepKind = "start"
	stepPostStart     stepKind = "postStart"
	stepStartup       stepKind = "startup"
	stepLiveness      stepKind = "liveness"
	stepReadiness     stepKind = "readiness"
	stepVolumes       stepKind = "volumes"
	stepReclaim       stepKind = "reclaim"
	stepDrain         stepKind = "drain"
	stepPreStop       stepKind = "preStop"
	stepSignal        stepKind = "signal"
	stepKill          stepKind = "kill"
	stepDiscard       stepKind = "discard"
	stepPrune         stepKind = "prune"
	stepRemoveSandbox stepKind = "removeSandbox"
	stepRemovePod     stepKind = "removePod"
)

// step is a thing to do, for one run of a container or, without a container, for the pod.
type step struct {
	kind      stepKind
	container string
	attempt   int32
}

const (
	observeTimeout = 15 * time.Second
	callTimeout    = 2 * time.Minute
	signalTimeout  = 10 * time.Second
	// imageTimeout is a last resort: a pull that gets no data ends much sooner.
	imageTimeout = 6 * time.Hour
)

// waits reports whether the step can take any time, and is cancelled once the plan no longer lists it.
// The others are short and run to their end, as cutting them off would leave things half made.
func (k stepKind) waits() bool {
	return k == stepImage || k == stepTurn || k == stepPostStart || k == stepDrain || k == stepPreStop || k.probes()
}

func (k stepKind) probes() bool { return k == stepStartup || k == stepLiveness || k == stepReadiness }

// stops reports whether the step is on the path of termination.
func (k stepKind) stops() bool {
	return k == stepDrain || k == stepPreStop || k == stepSignal || k == stepKill
}

// exclusive reports whether the step changes what the pod consists of. A pod does one such step at a time.
func (k stepKind) exclusive() bool {
	return !k.waits() && !k.stops()
}

func stepFor(kind stepKind, c *runtime.Container) step {
	return step{kind: kind, container: c.Labels.Name, attempt: c.Labels.Attempt}
}

// String is for logs and events.
func (s step) String() string { return strings.TrimSpace(string(s.kind) + " " + s.container) }
