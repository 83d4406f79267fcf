package lifecycle

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/lifecycle/internal/plan"
)

// shutdownTimeout is how long a shutdown waits for a runtime that is away, or for a pod beyond its last deadline.
const shutdownTimeout = 30 * time.Second

// Halt has Run stop every container gracefully, start none, and then return. Nothing is removed,
// so the next Run brings the pods back. It never blocks, and needs no Update.
// No grace period lasts beyond the deadline, unless that is zero.
func (m *Manager) Halt(deadline time.Time) { m.haltRequests.Put(deadline) }

// Halted reports whether Run has returned because every pod had stopped. Call it after Run.
func (m *Manager) Halted() bool { return m.halted }

// shutdown is the Manager's progress with a Halt.
type shutdown struct {
	// since is when the shutdown began, or the runtime last came or went.
	since     time.Time
	runtimeUp bool
	// deadline is the Halt's.
	deadline time.Time
	// overdue fires when further waiting would only keep the machine from shutting down.
	overdue <-chan time.Time
}

func (s *shutdown) begun() bool { return !s.since.IsZero() }

func (m *Manager) beginShutdown(s *shutdown, deadline time.Time) {
	if s.begun() {
		return
	}
	m.node.Log.Info("stopping every pod, as " + plan.ShutdownDetail)
	m.node.Status.SetHealth("shutdown", errors.New(plan.ShutdownDetail))
	s.since = time.Now()
	s.deadline = deadline
}

// advance reports whether the shutdown is over, and otherwise sets its time limit.
func (s *shutdown) advance(pods map[types.UID]*knownPod, runtimeUp bool, now time.Time) (over bool) {
	if runtimeUp != s.runtimeUp {
		s.since = now
		s.runtimeUp = runtimeUp
	}
	allStopped, lastDeadline := true, s.since
	for _, pod := range pods {
		if !pod.status.shutDown {
			allStopped = false
		}
		if runtimeUp && pod.status.shutdownDeadline.After(lastDeadline) {
			lastDeadline = pod.status.shutdownDeadline
		}
	}
	s.overdue = time.After(lastDeadline.Sub(now) + shutdownTimeout)
	return runtimeUp && allStopped
}

func (m *Manager) abandonShutdown(last *listing) {
	if last != nil && last.err != nil {
		m.node.Log.Error("cannot stop the pods without the container runtime", "error", last.err)
		return
	}
	for uid, pod := range m.pods.known {
		if !pod.status.shutDown {
			m.node.Log.Error("giving up on a pod that does not stop", "pod", pod.name, "uid", uid)
		}
	}
}
