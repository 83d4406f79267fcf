package plan_test

import (
	"math/rand/v2"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func TestGracePeriod(t *testing.T) {
	const second = time.Second
	probe := &v1.Probe{TerminationGracePeriodSeconds: new(int64(3))}
	for name, c := range map[string]struct {
		configured time.Duration
		probe      *v1.Probe
		deletion   plan.Deletion
		want       time.Duration
	}{
		"the pod's own":                     {configured: 30 * second, want: 30 * second},
		"a failed probe's own":              {configured: 30 * second, probe: probe, want: 3 * second},
		"a failed probe without one":        {configured: 30 * second, probe: &v1.Probe{}, want: 30 * second},
		"a shorter deletion":                {configured: 30 * second, deletion: plan.Deletion{Requested: true, GracePeriod: 5 * second}, want: 5 * second},
		"a longer deletion":                 {configured: 30 * second, deletion: plan.Deletion{Requested: true, GracePeriod: 90 * second}, want: 90 * second},
		"a forced deletion":                 {configured: 30 * second, deletion: plan.Deletion{Requested: true}, want: 2 * second},
		"a forced deletion of a pod with 0": {deletion: plan.Deletion{Requested: true}},
	} {
		if got := plan.GracePeriod(c.configured, c.probe, c.deletion); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAStopInProgressKeepsItsDeadlineWhenThePodIsRemoved(t *testing.T) {
	s := plantest.OnNode(plantest.StaticPod("p", "a"), plantest.Runs("a"))
	s.Desired.Pod.Spec.Containers[0].LivenessProbe = &v1.Probe{TerminationGracePeriodSeconds: new(int64(90))}
	s.Record.Runs = map[string]plan.RunRecord{"a": {Health: plan.HealthRecord{Failure: "its liveness probe failed"}}}
	s.Record = plan.Decide(s).Record
	s.Desired = plan.Desired{Goal: plan.GoalRemove}
	if stop := plan.Decide(s).Record.Runs["a"].Stop; stop.Cause != plan.CauseUnhealthy || !stop.Deadline.Equal(plantest.At(190)) {
		t.Errorf("the stop is %+v, want the probe's 90 s", stop)
	}
}

func TestStopPhase(t *testing.T) {
	hooked := plan.StopRecord{Began: plantest.At(0), Deadline: plantest.At(30), PreStop: plan.HookRecord{Due: true}}
	signalled := func(seconds float64) plan.StopRecord {
		return plan.StopRecord{Began: plantest.At(0), Deadline: plantest.At(30), Signalled: plantest.At(seconds)}
	}
	for _, c := range []struct {
		stop  plan.StopRecord
		now   float64
		phase plan.StopPhase
		until time.Time
	}{
		{hooked, 29.9, plan.StopRunningHook, plantest.At(30)},
		{hooked, 30, plan.StopSignalling, time.Time{}},
		{hooked, 500, plan.StopSignalling, time.Time{}},
		{signalled(1), 29.9, plan.StopAwaitingExit, plantest.At(30)},
		{signalled(1), 30, plan.StopKilling, time.Time{}},
		{signalled(29), 30, plan.StopAwaitingExit, plantest.At(31)},
		{signalled(500), 501, plan.StopAwaitingExit, plantest.At(502)},
		{plan.StopRecord{Began: plantest.At(0), Deadline: plantest.At(0), PreStop: plan.HookRecord{Due: true}}, 0, plan.StopKilling, time.Time{}},
	} {
		state := plan.State{Record: plan.Record{Runs: map[string]plan.RunRecord{"a": {Stop: c.stop}}}, Now: plantest.At(c.now)}
		if phase, until := state.StopPhase(new(plantest.Runs("a"))); phase != c.phase || !until.Equal(c.until) {
			t.Errorf("%+v at %v s: got phase %d until %v, want %d until %v", c.stop, c.now, phase, until, c.phase, c.until)
		}
	}
}

func TestDeletionsOnlyBringTheDeadlineForward(t *testing.T) {
	for seed := range uint64(500) {
		random, c := rand.New(rand.NewPCG(seed, 0)), plantest.Runs("a")
		c.Labels.Stop.PreStop = &v1.LifecycleHandler{}
		s := assignedOnNode(c)
		began, shortest, forced := s.Now, time.Hour, false
		for range 1 + random.IntN(5) {
			period := time.Duration(random.IntN(4)*20) * time.Second
			s.Desired.Goal = plan.GoalDelete
			s.Desired.Deletion = plan.Deletion{Requested: true, GracePeriod: period}
			shortest, forced = min(shortest, max(period, 2*time.Second)), forced || period == 0
			s.Record = plan.Decide(s).Record
			if stop := s.Record.Runs["a"].Stop; !stop.Began.Equal(began) || !stop.Deadline.Equal(began.Add(shortest)) || stop.PreStop.Due == forced {
				t.Fatalf("seed %d: the shortest period is %s, and the stop is %+v", seed, shortest, stop)
			}
			s.Now = s.Now.Add(time.Duration(random.IntN(30)) * time.Second)
		}
	}
}
