package apisync

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestOnlyAStatusThatNobodyActsOnWaits(t *testing.T) {
	waiting := func(reason string) v1.PodStatus {
		return v1.PodStatus{Phase: v1.PodPending, ContainerStatuses: []v1.ContainerStatus{{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason}}}}}
	}
	bound, running, initializing := v1.PodStatus{Phase: v1.PodPending}, v1.PodStatus{Phase: v1.PodRunning}, waiting("PodInitializing")
	initializing.InitContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}}}
	for name, c := range map[string]struct {
		from, to v1.PodStatus
		deleted  bool
		want     time.Duration
	}{
		"a step of the start":    {from: bound, to: waiting("ContainerCreating"), want: startingDelay},
		"a failed pull":          {from: bound, to: waiting("ErrImagePull")},
		"a pull that works now":  {from: waiting("ErrImagePull"), to: waiting("ContainerCreating")},
		"a refusal":              {from: bound, to: v1.PodStatus{Phase: v1.PodPending, Reason: "Unsupported"}},
		"an init container runs": {from: bound, to: initializing},
		"running":                {from: bound, to: running},
		"readiness":              {from: running, to: running},
		"a step of the stop":     {from: running, to: running, deleted: true, want: stoppingDelay},
		"stopped":                {from: running, to: v1.PodStatus{Phase: v1.PodSucceeded}, deleted: true},
	} {
		remote := &v1.Pod{Status: c.from}
		if c.deleted {
			remote.DeletionTimestamp = &metav1.Time{}
		}
		if got := delayFor(remote, c.to); got != c.want {
			t.Errorf("%s waits %s, want %s", name, got, c.want)
		}
	}
}

func TestAStreamOfChangesDoesNotStretchTheWait(t *testing.T) {
	var d delays
	name, began := types.NamespacedName{Name: "web"}, time.Now()
	for _, passed := range []time.Duration{0, 400 * time.Millisecond, time.Second} {
		if left := d.left(name, time.Second, began.Add(passed)); left != time.Second-passed {
			t.Errorf("after %s, %s are left", passed, left)
		}
	}
	d.end(name)
	if d.left(name, time.Second, began.Add(time.Hour)) != time.Second {
		t.Error("the next status does not get a wait of its own")
	}
}

func TestEventsWaitForAQuietPeriodButNotForEver(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		age, quiet time.Duration
		due        bool
	}{
		"busy":                 {age: time.Second, quiet: 0},
		"a quiet period":       {age: time.Second, quiet: eventQuietPeriod, due: true},
		"never a quiet period": {age: maxEventDelay, quiet: 0, due: true},
	} {
		// A busy node's latest event lies ahead, so that a slow test cannot turn it into a quiet period.
		r := recorder{series: []*series{{count: 1, first: now.Add(-c.age)}}, latest: now.Add(-c.quiet)}
		if c.quiet == 0 {
			r.latest = now.Add(time.Hour)
		}
		if due, _, wake := r.next(); (due != nil) != c.due || (wake == nil) != c.due {
			t.Errorf("%s: due is %t", name, due != nil)
		}
	}
}
