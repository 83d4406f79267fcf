package lifecycle

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/runtime"
)

const (
	haltDetail = "the machine is shutting down"
	// haltPatience is how long a halt waits for a runtime that is away, or for a pod beyond its last deadline.
	haltPatience = 30 * time.Second
)

// Halt has Run stop every container gracefully, start none, and then return. Nothing is removed,
// so the next Run brings the pods back. It never blocks, and may come before Run and without any Update.
func (m *Manager) Halt() { m.halt.Notify() }

// Halted reports whether Run has returned because every pod had stopped. Call it after Run.
func (m *Manager) Halted() bool { return m.halted }

// haltNews is how far a pod has come with a halt.
type haltNews struct {
	done bool
	// deadline is when its last container is killed.
	deadline time.Time
}

// halting is the Manager's progress with a halt.
type halting struct {
	// since is when the halt began, or the runtime last came or went.
	since     time.Time
	reachable bool
	// overdue fires when further waiting would only keep the machine from shutting down.
	overdue <-chan time.Time
}

func (h *halting) begun() bool { return !h.since.IsZero() }

func (m *Manager) beginHalt(h *halting) {
	if !h.begun() {
		m.shared.Log.Info("stopping every pod, as " + haltDetail)
		m.shared.Status.SetHealth("shutdown", errors.New(haltDetail))
		h.since = time.Now()
	}
}

// advance reports whether the halt is over, and otherwise sets its limit.
func (h *halting) advance(known map[types.UID]knownPod, reachable bool, now time.Time) (over bool) {
	if reachable != h.reachable {
		h.since, h.reachable = now, reachable
	}
	over, limit := reachable, h.since
	for _, pod := range known {
		if over = over && pod.halt.done; reachable && pod.halt.deadline.After(limit) {
			limit = pod.halt.deadline
		}
	}
	h.overdue = time.After(limit.Sub(now) + haltPatience)
	return over
}

func (m *Manager) abandonHalt(found *survey) {
	if found != nil && found.outage != "" {
		m.shared.Log.Error("cannot stop the pods without the container runtime", "error", found.outage)
		return
	}
	for uid, pod := range m.known {
		if !pod.halt.done {
			m.shared.Log.Error("giving up on a pod that does not stop", "pod", pod.name, "uid", uid)
		}
	}
}

// haltNews takes a pod for done only once its exits are stored and its network is undone. A busy worker may yet change that.
func (s situation) haltNews(busy bool) (news haltNews) {
	if !s.wish.halt {
		return news
	}
	for _, c := range s.observed.Containers {
		// The deadline of a container that has exited still counts, so that the clean-up after it has its time.
		if stop := s.record.Runs[c.ID].Stop; stop.killTime().After(news.deadline) && stop.begun() {
			news.deadline = stop.killTime()
		}
	}
	news.done = !busy && !s.observed.AnyRunning() && !s.hasSandboxOrAddress() && !s.hasGarbage
	return news
}

// standDown takes the place of bringUp during a halt.
func (p *planner) standDown() {
	if !p.observed.AnyRunning() && p.hasSandboxOrAddress() {
		p.add(step{kind: stepRemoveSandbox})
	}
	if p.wish.pod == nil || p.plan.ended {
		return
	}
	// A container that waits keeps the pod from counting as finished, whatever its exit code was.
	for _, container := range p.wish.pod.Spec.Containers {
		latest := p.observed.Latest(container.Name)
		if p.plan.initialized = p.plan.initialized || latest != nil; p.shouldStart(latest) {
			p.wait(container.Name, string(causeHalt), haltDetail)
		}
	}
}

// interrupted reports whether a halt has cut short the last run of a container that does the pod's work.
func (s situation) interrupted() bool {
	for container := range podspec.Containers(&s.wish.pod.Spec) {
		latest := s.observed.Latest(container.Name)
		if latest != nil && latest.State == runtime.Exited && !podspec.IsSidecar(container) && s.record.Runs[latest.ID].Stop.Cause == causeHalt {
			return true
		}
	}
	return false
}
