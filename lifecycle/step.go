package lifecycle

import "time"

// stepKind names a thing that a worker can do. The names appear in logs and metrics.
type stepKind string

const (
	stepImage         stepKind = "image"
	stepSandbox       stepKind = "sandbox"
	stepNetwork       stepKind = "network"
	stepCreate        stepKind = "create"
	stepStart         stepKind = "start"
	stepPostStart     stepKind = "postStart"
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
	pullTimeout    = time.Hour
)

// waits reports whether the step can take any time, and is cancelled once the plan no longer lists it.
// The others are short and run to their end, as cutting them off would leave things half made.
func (k stepKind) waits() bool {
	return k == stepImage || k == stepPostStart || k == stepPreStop
}

// exclusive reports whether the step changes what the pod consists of. A pod does one such step at a time.
func (k stepKind) exclusive() bool {
	return !k.waits() && k != stepSignal && k != stepKill
}

// setback is a step's last failure, and when to try again.
type setback struct {
	err     error
	count   int
	retryAt time.Time
}
