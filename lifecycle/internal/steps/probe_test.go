package steps

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/probe"
	"berth/status"
)

type eventCounter struct{ events int }

func (*eventCounter) PodChanged(*v1.Pod)           {}
func (*eventCounter) NodeChanged()                 {}
func (c *eventCounter) EventRecorded(status.Event) { c.events++ }

func TestOnlyAFailureThatCountsIsAnEvent(t *testing.T) {
	for _, test := range []struct {
		kind     plan.StepKind
		failsFor time.Duration
		want     string
	}{
		{plan.StepLiveness, time.Second, "0 events, not shown"},
		{plan.StepLiveness, 15 * time.Second, "1 events, shown as failure 1"},
		{plan.StepReadiness, 9 * time.Second, "0 events, shown as failure 0"},
		{plan.StepReadiness, 25 * time.Second, "2 events, shown as failure 3"},
		{plan.StepStartup, 9 * time.Second, "0 events, shown as failure 0"},
		{plan.StepStartup, 25 * time.Second, "2 events, shown as failure 2"},
	} {
		store, counter := &status.Store{}, &eventCounter{}
		store.Subscribe(counter)
		p := &prober{
			step:     plan.Step{Kind: test.kind},
			spec:     &v1.Probe{PeriodSeconds: 10, SuccessThreshold: 1, FailureThreshold: 3},
			tally:    probe.Tally{Eager: test.kind != plan.StepLiveness, Kills: test.kind != plan.StepReadiness},
			started:  time.Unix(1000, 0),
			events:   events.Recorder{Store: store, Pod: &v1.Pod{}},
			failures: &notes[plan.Step, probe.Failure]{changed: func() {}},
		}
		for now := p.started; now.Sub(p.started) < test.failsFor; now = p.tally.Due(p.spec, p.started) {
			p.tally, _ = p.tally.Add(p.spec, false, p.started, now)
			p.report(errors.New("refused"), "", now)
		}
		got := fmt.Sprint(counter.events, " events, not shown")
		if failure, shown := p.failures.read()[p.step]; shown {
			got = fmt.Sprint(counter.events, " events, shown as failure ", failure.Count)
		}
		if got != test.want {
			t.Errorf("a %s probe that fails for %s: got %s, want %s", test.kind, test.failsFor, got, test.want)
		}
	}
}
