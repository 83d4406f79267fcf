package history

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The ways in which a promise can be broken.
var (
	ErrHealthyContainerStopped = errors.New("a healthy container was stopped")
	ErrStartedTwice            = errors.New("a container was started twice")
	ErrKilledEarly             = errors.New("a container was killed before its deadline")
	ErrOutlivedDeadline        = errors.New("a container outlived its deadline")
	ErrHookRepeated            = errors.New("a finished preStop hook was repeated")
	ErrPodLeftEarly            = errors.New("a pod left the API before its containers were gone")
	ErrWriteLost               = errors.New("an acknowledged write was lost")
	ErrNotLinearizable         = errors.New("the API's answers fit no single order of the requests")
	ErrWatchBroken             = errors.New("a watcher missed or reordered a change")
	ErrRolloutBounds           = errors.New("a rollout left its bounds")
	ErrNameLost                = errors.New("a pod could not resolve a name")
	ErrOutputNotExact          = errors.New("a container's output was lost, repeated, torn or blocked")
	ErrNotConverged            = errors.New("the cluster has not converged")
	ErrLeftover                = errors.New("something is left over")
	ErrTooLittleTraffic        = errors.New("the run had too little traffic to prove anything")
)

// Breach is one broken promise.
type Breach struct {
	Promise error
	// Subject is the pod, key or machine.
	Subject string
	Detail  string
}

func (b Breach) Error() string { return fmt.Sprintf("%v: %s: %s", b.Promise, b.Subject, b.Detail) }

func breach(promise error, subject, format string, args ...any) Breach {
	return Breach{promise, subject, fmt.Sprintf(format, args...)}
}

// Check runs the checkers of the promises that hold at every moment. The watchers must have had time to catch up.
func Check(h History) []Breach {
	var found []Breach
	for _, pod := range lives(h) {
		found = slices.Concat(found, pod.checkStarts(), pod.checkDeadlines(), pod.checkHooks(), pod.checkDeparture())
	}
	return slices.Concat(found, checkWrites(h), checkLinearizable(h), CheckWatches(h), checkRollouts(h), checkLookups(h))
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.UTC().Format("15:04:05.000")
}
