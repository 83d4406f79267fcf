package daemonsets

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// fixture is a state that takes every write at once. A deleted pod stays, as terminating.
type fixture struct {
	*cache.State
	now   time.Time
	names int
}

func newFixture(set *appsv1.DaemonSet, nodes int) *fixture {
	f := &fixture{State: cache.NewState(api.NewCatalog().Snapshot()), now: time.Unix(1e9, 0)}
	for i := range nodes {
		f.Nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}})
	}
	f.DaemonSets.Put(set)
	return f
}

func newSet(image string, unavailable, surge intstr.IntOrString) *appsv1.DaemonSet {
	labels := map[string]string{"app": "daemon"}
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "daemon", UID: "daemon"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, RevisionHistoryLimit: new(int32(2)),
		Template: v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: v1.PodSpec{Containers: []v1.Container{{Image: image}}}},
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
			Type: appsv1.RollingUpdateDaemonSetStrategyType, RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &unavailable, MaxSurge: &surge},
		},
	}}
}

func plainSet() *appsv1.DaemonSet { return newSet("v1", intstr.FromInt32(1), intstr.FromInt32(0)) }

func (f *fixture) sync() reconcile.Plan {
	plan := New(f.State, func() string {
		f.names++
		return fmt.Sprint(f.names)
	}).Plan(cache.Key{Name: "daemon"}, f.now, nil)
	for _, write := range slices.Concat(plan.Stages...) {
		object := write.Object.DeepCopyObject().(cache.Object)
		switch write.Verb {
		case reconcile.Create:
			object.SetCreationTimestamp(metav1.NewTime(f.now))
		case reconcile.Delete:
			object.SetDeletionTimestamp(&metav1.Time{Time: f.now})
		}
		f.KindOf(object).Put(object)
	}
	return plan
}

func (f *fixture) report(pod *v1.Pod, phase v1.PodPhase) {
	pod = pod.DeepCopy()
	pod.Status = (v1.PodStatus{Phase: phase})
	if phase == v1.PodRunning {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
	}
	f.Pods.Put(pod)
}

func (f *fixture) active() []*v1.Pod {
	return slices.DeleteFunc(f.Pods.All(), func(pod *v1.Pod) bool { return !workload.Active(pod) })
}

func TestWhichTaintsKeepADaemonAway(t *testing.T) {
	for _, c := range []struct {
		key                      string
		effect                   v1.TaintEffect
		hostNetwork, gets, keeps bool
	}{
		{"own", v1.TaintEffectPreferNoSchedule, false, true, true},
		{"own", v1.TaintEffectNoSchedule, false, false, true},
		{"own", v1.TaintEffectNoExecute, false, false, false},
		{v1.TaintNodeUnschedulable, v1.TaintEffectNoSchedule, false, true, true},
		{v1.TaintNodeMemoryPressure, v1.TaintEffectNoSchedule, false, true, true},
		{v1.TaintNodeUnreachable, v1.TaintEffectNoExecute, false, true, true},
		{v1.TaintNodeUnreachable, v1.TaintEffectNoSchedule, false, false, true},
		{v1.TaintNodeNetworkUnavailable, v1.TaintEffectNoSchedule, false, false, true},
		{v1.TaintNodeNetworkUnavailable, v1.TaintEffectNoSchedule, true, true, true},
	} {
		set := plainSet()
		set.Spec.Template.Spec.HostNetwork = c.hostNetwork
		f := newFixture(set, 1)
		f.sync()
		for _, name := range []string{"node-0", "node-1"} {
			f.Nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: c.key, Effect: c.effect}}}})
		}
		f.sync()
		has := func(node string) bool {
			return slices.ContainsFunc(f.active(), func(pod *v1.Pod) bool { return nodeOf(pod) == node })
		}
		if has("node-0") != c.keeps || has("node-1") != c.gets {
			t.Errorf("%+v: keeps %v, gets %v", c, has("node-0"), has("node-1"))
		}
	}
}

func TestFailedPodsBackOffUntilTheTemplateChanges(t *testing.T) {
	f := newFixture(plainSet(), 1)
	f.sync()
	var waits []time.Duration
	for range 4 {
		f.report(f.active()[0], v1.PodFailed)
		began := f.now
		if plan := f.sync(); len(f.active()) == 0 {
			f.now = plan.Wake
			f.sync()
		}
		waits = append(waits, f.now.Sub(began))
	}
	if got := fmt.Sprint(waits); got != "[0s 1s 2s 4s]" {
		t.Errorf("the waits are %s", got)
	}
	f.report(f.active()[0], v1.PodFailed)
	f.DaemonSets.Put(newSet("v2", intstr.FromInt32(1), intstr.FromInt32(0)))
	f.sync()
	if len(f.active()) != 1 {
		t.Error("a new template has to wait")
	}
}

// Each history rolls out a template that never gets ready, and in mid-rollout one that does.
func TestRolloutsKeepTheirBoundsAndEnd(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := 1 + random.IntN(6)
		bound := intstr.FromInt(1 + random.IntN(3))
		surges := seed%2 == 0
		budget := bound.IntValue()
		if seed%3 == 0 {
			bound = intstr.FromString("30%")
			budget = (nodes*30 + 99) / 100
		}
		version := func(image string) *appsv1.DaemonSet {
			if surges {
				return newSet(image, intstr.FromInt32(0), bound)
			}
			return newSet(image, bound, intstr.FromInt32(0))
		}
		f := newFixture(version("v1"), nodes)
		f.sync()
		for _, pod := range f.active() {
			f.report(pod, v1.PodRunning)
		}
		for _, phase := range []struct {
			image string
			steps int
		}{{"v2", random.IntN(8)}, {"broken", random.IntN(8)}, {"v3", 80}} {
			f.DaemonSets.Put(version(phase.image))
			for range phase.steps {
				f.sync()
				if err := f.checkBounds(nodes, budget, surges); err != nil {
					t.Fatalf("seed %d, rolling out %s: %v", seed, phase.image, err)
				}
				for _, pod := range f.Pods.All() {
					if turn := random.IntN(2) == 0; turn && pod.DeletionTimestamp != nil {
						f.Pods.Remove(pod)
					} else if turn && pod.Spec.Containers[0].Image != "broken" {
						f.report(pod, v1.PodRunning)
					}
				}
			}
		}
		if status := f.DaemonSets.All()[0].Status; int(status.UpdatedNumberScheduled) != nodes || int(status.NumberAvailable) != nodes || len(f.Pods.All()) != nodes {
			t.Fatalf("seed %d: it ends with %d pods on %d nodes and %+v", seed, len(f.Pods.All()), nodes, status)
		}
	}
}

func (f *fixture) checkBounds(nodes, budget int, surges bool) error {
	served := map[string]bool{}
	pods := map[string]int32{}
	for _, pod := range f.Pods.All() {
		pods[nodeOf(pod)]++
		if pods[nodeOf(pod)] > 1+workload.OneIf(surges) {
			return fmt.Errorf("%s has %d pods", nodeOf(pod), pods[nodeOf(pod)])
		}
		if workload.Active(pod) && workload.Ready(pod) {
			served[nodeOf(pod)] = true
		}
	}
	if surges && (len(served) < nodes || len(f.active()) > nodes+budget) || len(served) < nodes-budget {
		return fmt.Errorf("%d active pods serve %d of %d nodes, with a budget of %d", len(f.active()), len(served), nodes, budget)
	}
	return nil
}
