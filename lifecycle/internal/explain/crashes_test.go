package explain_test

import (
	"strings"
	"testing"
	"time"

	"berth/internal/agent/timeline"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
	"berth/runtime"
)

// pastRun is a run that has ended.
type pastRun struct {
	seconds float64
	code    int32
	// change is applied to the run, and to its record.
	change func(*runtime.Container, *plan.RunRecord)
}

// runAfter returns the container that runs after these, with the labels that it is created with.
func runAfter(runs []pastRun) runtime.Container {
	c := plantest.Runs("app")
	for _, run := range runs {
		c.State = runtime.Exited
		c.Exit = runtime.ExitWithCode(run.code, false, c.StartedAt.Add(time.Duration(run.seconds*float64(time.Second))))
		var record plan.RunRecord
		if run.change != nil {
			run.change(&c, &record)
		}
		s := plantest.OnNode(plantest.StaticPod("web", "app"), c)
		s.Record.Runs = map[string]plan.RunRecord{c.ID: record}
		next := plantest.Runs("app")
		next.StartedAt = c.Exit.Time
		next.Labels.BackOffStep = s.BackOffStep(&c) + 1
		next.Labels.Crashes = s.CrashesAfter(&c)
		next.Labels.Previous = &runtime.Run{StartedAt: c.StartedAt, Exit: s.Record.ExitOf(&c)}
		c = next
	}
	return c
}

func TestAContainerThatRunsAgainAfterCrashesSaysSoUntilItHasRecovered(t *testing.T) {
	const ready = "The pod is ready"
	crash, clean := pastRun{seconds: 15, code: 1}, pastRun{seconds: 15}
	restart := pastRun{15, 143, func(_ *runtime.Container, r *plan.RunRecord) { r.Superseded, r.Stop.Cause = true, plan.CauseRestart }}
	shutdown := pastRun{15, 137, func(_ *runtime.Container, r *plan.RunRecord) { r.Stop.Cause = plan.CauseShutdown }}
	reboot := pastRun{15, 143, func(c *runtime.Container, _ *plan.RunRecord) { c.Labels.SandboxID = "lost" }}
	unhealthy := pastRun{15, 0, func(_ *runtime.Container, r *plan.RunRecord) {
		r.Stop = plan.StopRecord{Cause: plan.CauseUnhealthy, Detail: "its liveness probe failed"}
	}}
	for name, test := range map[string]struct {
		runs  []pastRun
		age   time.Duration
		state timeline.WaitState
		want  string
	}{
		"one crash": {[]pastRun{crash}, 10 * time.Second, timeline.Progressing,
			"Container app runs again after it exited with code 1 (it counts as recovered in 50 s); berth-agent logs default/web -c app --previous may say why."},
		"a crash loop":              {[]pastRun{crash, crash, crash}, 14 * time.Second, timeline.Stuck, "keeps crashing: it runs again after 3 crashes in a row, and last exited with code 1"},
		"recovered":                 {[]pastRun{crash, crash, crash}, time.Minute, timeline.Settled, ready},
		"a slow loop":               {[]pastRun{{seconds: 200, code: 1}, {seconds: 200, code: 1}}, 199 * time.Second, timeline.Stuck, "recovered in 201 s"},
		"a crash after a week":      {[]pastRun{{seconds: 7 * 86400, code: 1}}, 10 * time.Minute, timeline.Settled, ready},
		"a crash after a recovery":  {[]pastRun{crash, crash, {seconds: 90, code: 1}}, 0, timeline.Progressing, "runs again after it exited"},
		"failed probes":             {[]pastRun{unhealthy, unhealthy}, 0, timeline.Stuck, "last was stopped, as its liveness probe failed"},
		"a clean exit":              {[]pastRun{clean}, 0, timeline.Settled, ready},
		"a loop of clean exits":     {[]pastRun{clean, clean, clean}, 0, timeline.Stuck, "exited with code 0"},
		"a restart on request":      {[]pastRun{crash, crash, restart}, 0, timeline.Settled, ready},
		"one crash after a restart": {[]pastRun{restart, crash}, 0, timeline.Progressing, "runs again after it exited"},
		"a shutdown":                {[]pastRun{shutdown}, 0, timeline.Settled, ready},
		"reboots":                   {[]pastRun{reboot, reboot}, 0, timeline.Settled, ready},
	} {
		pod, c := plantest.StaticPod("web", "app"), runAfter(test.runs)
		s := plantest.OnNode(pod, c)
		s.Now = c.StartedAt.Add(test.age)
		in := inputOf(s, pod)
		got := in.Wait()
		if sentence := got.Sentence(s.Now); !strings.Contains(sentence, test.want) || got.State != test.state {
			t.Errorf("%s: got %q in state %d, want %q in state %d", name, sentence, got.State, test.want, test.state)
		}
		if !in.Plan.Wake.Equal(got.Until) {
			t.Errorf("%s: the sentence changes at %s, and the worker wakes at %s", name, got.Until, in.Plan.Wake)
		}
		if !in.Pod.Status.ContainerStatuses[0].Ready {
			t.Errorf("%s: the container is not ready", name)
		}
	}
}
