package plan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/runtime"
)

// stopHistory plays the plans of one random termination, and checks each step against the promises.
type stopHistory struct {
	plan.State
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
	h.State = plan.State{Desired: plan.Desired{Goal: plan.GoalRemove}, Now: plantest.At(0)}
	h.grace = time.Duration(h.random.IntN(6)) * time.Second
	h.DrainLimit = time.Duration(h.random.IntN(3)) * time.Second
	for i := range 1 + h.random.IntN(4) {
		c := plantest.Runs(fmt.Sprint("c", i))
		c.Labels.Stop = runtime.StopRules{GracePeriod: h.grace, Sidecar: h.random.IntN(2) * (i + 1)}
		if h.random.IntN(2) == 0 {
			c.Labels.Stop.PreStop = &v1.LifecycleHandler{}
		}
		h.Observed.Containers = append(h.Observed.Containers, c)
	}
	for range 200 {
		decided := plan.Decide(h.State)
		if !h.Observed.AnyRunning() {
			if plantest.Summary(decided) != "removePod" {
				return fmt.Errorf("with nothing running, the plan is %q", plantest.Summary(decided))
			}
			return nil
		}
		// As after a restart of the agent, the record comes back from its stored form.
		stored, err := json.Marshal(decided.Record)
		h.Record = plan.Record{}
		if err != nil || json.Unmarshal(stored, &h.Record) != nil {
			return fmt.Errorf("the record does not survive storing: %s", stored)
		}
		// What users are told of the kill must not be later than the kill.
		told := (&explain.Input{State: h.State}).Wait()
		if !strings.Contains(told.What, "container c") || told.Until.After(h.KillAt()) {
			return fmt.Errorf("with the kill at %s, the wait is %+v", h.KillAt(), told)
		}
		acted := false
		for _, s := range decided.Steps {
			done, err := h.perform(s)
			if err != nil {
				return err
			}
			acted = acted || done
		}
		if !acted && decided.Wake.IsZero() {
			return fmt.Errorf("the plan %q waits for nothing", plantest.Summary(decided))
		}
		if !acted {
			h.passTime(decided.Wake)
		}
	}
	return fmt.Errorf("the pod never goes")
}

// passTime goes to the next wake, or to a moment before it at which a container may exit by itself.
func (h *stopHistory) passTime(wake time.Time) {
	if h.random.IntN(2) == 0 {
		h.Now = wake
		return
	}
	h.Now = h.Now.Add(time.Duration(h.random.Float64() * float64(wake.Sub(h.Now))))
	if h.random.IntN(3) == 0 {
		h.Observed.Containers[h.random.IntN(len(h.Observed.Containers))].State = runtime.Exited
	}
}

func (h *stopHistory) perform(s plan.Step) (done bool, err error) {
	c, deadline := h.Observed.Latest(s.Container), plantest.At(0).Add(h.grace)
	signalled, wasSignalled := h.signalled[s.Container]
	draining := !h.drained[c.ID] && h.Now.Before(plantest.At(0).Add(min(h.DrainLimit, h.grace/2)))
	if draining != (s.Kind == plan.StepDrain) {
		return false, fmt.Errorf("%s gets the step %s at %s of %s, with a drain limit of %s", c.ID, s.Kind, h.Now.Sub(plantest.At(0)), h.grace, h.DrainLimit)
	}
	switch s.Kind {
	case plan.StepDrain:
		if h.random.IntN(2) == 0 {
			return false, nil
		}
		h.drained[c.ID] = true
		h.Record = h.Record.WithRun(c.ID, func(run *plan.RunRecord) { run.Stop.Drained = h.Now })
	case plan.StepPreStop:
		if h.hookRuns[c.ID] > 0 || wasSignalled || !h.Now.Before(deadline) {
			return false, fmt.Errorf("%s's hook runs again, or too late", c.ID)
		}
		if h.random.IntN(2) == 0 {
			return false, nil
		}
		h.hookRuns[c.ID]++
		h.Record = h.Record.WithRun(c.ID, func(run *plan.RunRecord) { run.Stop.PreStop.Due = false })
	case plan.StepSignal:
		hookPending := c.Labels.Stop.PreStop != nil && h.hookRuns[c.ID] == 0
		laterOneRuns := slices.ContainsFunc(h.Observed.Containers, func(other runtime.Container) bool {
			return plan.Running(&other) && c.Labels.Stop.Sidecar > 0 && (other.Labels.Stop.Sidecar == 0 || other.ID > c.ID)
		})
		if wasSignalled || h.Now.After(deadline) || h.Now.Before(deadline) && (hookPending || laterOneRuns) {
			return false, fmt.Errorf("%s is signalled twice, late, or out of turn", c.ID)
		}
		h.signalled[c.ID] = h.Now
		h.Record = h.Record.WithRun(c.ID, func(run *plan.RunRecord) { run.Stop.Signalled = h.Now })
	case plan.StepKill:
		if h.Now.Before(deadline) || h.Now.After(deadline.Add(2*time.Second)) || h.grace > 0 && (!wasSignalled || h.Now.Sub(signalled) < 2*time.Second) {
			return false, fmt.Errorf("%s is killed at %s of %s", c.ID, h.Now.Sub(plantest.At(0)), h.grace)
		}
		c.State = runtime.Exited
	default:
		return false, fmt.Errorf("step %s while a container runs", s.Kind)
	}
	return true, nil
}
