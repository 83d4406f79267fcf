package lifecycle

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
)

// stopHistory plays the plans of one random termination, and checks each step against the promises.
type stopHistory struct {
	situation
	random    *rand.Rand
	grace     time.Duration
	hookRuns  map[string]int
	signalled map[string]time.Time
	// drained has the containers for which the nodes have answered.
	drained map[string]bool
}

func TestTerminationKeepsItsPromises(t *testing.T) {
	for seed := range uint64(2000) {
		h := &stopHistory{random: rand.New(rand.NewPCG(seed, 0)), hookRuns: map[string]int{}, signalled: map[string]time.Time{}, drained: map[string]bool{}}
		if err := h.play(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func (h *stopHistory) play() error {
	h.situation = situation{wish: wish{remove: true}, now: at(0)}
	h.grace = time.Duration(h.random.IntN(6)) * time.Second
	h.drainLimit = time.Duration(h.random.IntN(3)) * time.Second
	for i := range 1 + h.random.IntN(4) {
		c := runs(fmt.Sprint("c", i))
		c.Labels.Stop = runtime.StopRules{GracePeriod: h.grace, Sidecar: h.random.IntN(2) * (i + 1)}
		if h.random.IntN(2) == 0 {
			c.Labels.Stop.PreStop = &v1.LifecycleHandler{}
		}
		h.observed.Containers = append(h.observed.Containers, c)
	}
	for range 200 {
		decided := decide(h.situation)
		if !h.observed.AnyRunning() {
			if summary(decided) != "removePod" {
				return fmt.Errorf("with nothing running, the plan is %q", summary(decided))
			}
			return nil
		}
		// As after a restart of the agent, the record comes back from its stored form.
		stored, err := json.Marshal(decided.record)
		if h.record = (record{}); err != nil || json.Unmarshal(stored, &h.record) != nil {
			return fmt.Errorf("the record does not survive storing: %s", stored)
		}
		// What users are told of the kill must not be later than the kill.
		if told := (view{situation: h.situation}).stopWait(); told.What == "" || told.Until.After(h.killAt()) {
			return fmt.Errorf("with the kill at %s, the wait is %+v", h.killAt(), told)
		}
		acted := false
		for _, s := range decided.steps {
			done, err := h.perform(s)
			if err != nil {
				return err
			}
			acted = acted || done
		}
		if !acted && decided.wake.IsZero() {
			return fmt.Errorf("the plan %q waits for nothing", summary(decided))
		}
		if !acted {
			h.passTime(decided.wake)
		}
	}
	return fmt.Errorf("the pod never goes")
}

// passTime goes to the next wake, or to a moment before it at which a container may exit by itself.
func (h *stopHistory) passTime(wake time.Time) {
	if h.random.IntN(2) == 0 {
		h.now = wake
		return
	}
	h.now = h.now.Add(time.Duration(h.random.Float64() * float64(wake.Sub(h.now))))
	if h.random.IntN(3) == 0 {
		h.observed.Containers[h.random.IntN(len(h.observed.Containers))].State = runtime.Exited
	}
}

func (h *stopHistory) perform(s step) (done bool, err error) {
	c, deadline := h.observed.Latest(s.container), at(0).Add(h.grace)
	signalled, wasSignalled := h.signalled[s.container]
	draining := !h.drained[c.ID] && h.now.Before(at(0).Add(min(h.drainLimit, h.grace/2)))
	if draining != (s.kind == stepDrain) {
		return false, fmt.Errorf("%s gets the step %s at %s of %s, with a drain limit of %s", c.ID, s.kind, h.now.Sub(at(0)), h.grace, h.drainLimit)
	}
	switch s.kind {
	case stepDrain:
		if h.random.IntN(2) == 0 {
			return false, nil
		}
		h.drained[c.ID] = true
		h.record = h.record.withRun(c.ID, func(run *runRecord) { run.Stop.Drained = h.now })
	case stepPreStop:
		if h.hookRuns[c.ID] > 0 || wasSignalled || !h.now.Before(deadline) {
			return false, fmt.Errorf("%s's hook runs again, or too late", c.ID)
		}
		if h.random.IntN(2) == 0 {
			return false, nil
		}
		h.hookRuns[c.ID]++
		h.record = h.record.withRun(c.ID, func(run *runRecord) { run.Stop.PreStop.Due = false })
	case stepSignal:
		hookPending := c.Labels.Stop.PreStop != nil && h.hookRuns[c.ID] == 0
		laterOneRuns := slices.ContainsFunc(h.observed.Containers, func(other runtime.Container) bool {
			return running(&other) && c.Labels.Stop.Sidecar > 0 && (other.Labels.Stop.Sidecar == 0 || other.ID > c.ID)
		})
		if wasSignalled || h.now.After(deadline) || h.now.Before(deadline) && (hookPending || laterOneRuns) {
			return false, fmt.Errorf("%s is signalled twice, late, or out of turn", c.ID)
		}
		h.signalled[c.ID] = h.now
		h.record = h.record.withRun(c.ID, func(run *runRecord) { run.Stop.Signalled = h.now })
	case stepKill:
		if h.now.Before(deadline) || h.now.After(deadline.Add(2*time.Second)) || h.grace > 0 && (!wasSignalled || h.now.Sub(signalled) < 2*time.Second) {
			return false, fmt.Errorf("%s is killed at %s of %s", c.ID, h.now.Sub(at(0)), h.grace)
		}
		c.State = runtime.Exited
	default:
		return false, fmt.Errorf("step %s while a container runs", s.kind)
	}
	return true, nil
}
