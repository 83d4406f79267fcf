package nodelifecycle

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/controller/cache"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{"app": name}}
}

func controller(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

// podOf has its owner's name, and is on node b.
func podOf(kind, name string) *v1.Pod {
	return pod(name, "b", func(pod *v1.Pod) {
		pod.Labels = named(name).Labels
		pod.OwnerReferences = controller(kind, name)
	})
}

func deployment(name string, strategy appsv1.DeploymentStrategyType) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: named(name).Labels}, Strategy: appsv1.DeploymentStrategy{Type: strategy},
	}}
}

func setOf(name string) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: named(name)}
	set.OwnerReferences = controller("Deployment", name)
	return set
}

func job(name string, policy batchv1.PodReplacementPolicy) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{PodReplacementPolicy: &policy}}
}

// expectHeld requires the pod to be there and say why, or to have gone.
func (w *world) expectHeld(name string, want bool) {
	w.Helper()
	pod := w.state.Pods.Get(cache.Key{Name: name})
	if (pod != nil) != want || want && (pod.Status.Phase == v1.PodFailed || !strings.Contains(pod.Status.Message, v1.TaintNodeOutOfService)) {
		w.Errorf("whether %s is held: want %t, got %v", name, want, pod)
	}
}

func (w *world) taint(name string, taints ...v1.Taint) {
	node := w.node(name)
	node.Spec.Taints = append(node.Spec.Taints, taints...)
	w.put(node)
}

func TestALostPodStaysWhereItsOwnerPromisesAtMostOne(t *testing.T) {
	const recreate, rolling = appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType
	ofSet := podOf("ReplicaSet", "x")
	ofJob := podOf("Job", "x")
	for name, c := range map[string]struct {
		objects []cache.Object
		held    bool
	}{
		"Recreate":                 {[]cache.Object{ofSet, setOf("x"), deployment("x", recreate)}, true},
		"its set was deleted":      {[]cache.Object{ofSet, deployment("x", recreate)}, true},
		"a Job that waits":         {[]cache.Object{ofJob, job("x", batchv1.Failed)}, true},
		"RollingUpdate":            {[]cache.Object{ofSet, setOf("x"), deployment("x", rolling), deployment("y", recreate)}, false},
		"a set alone":              {[]cache.Object{ofSet, &appsv1.ReplicaSet{ObjectMeta: named("x")}}, false},
		"its owners were deleted":  {[]cache.Object{ofSet, deployment("y", recreate)}, false},
		"a Job that does not wait": {[]cache.Object{ofJob, job("x", batchv1.TerminatingOrFailed)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, defaults(), withNodes(c.objects...), func(w *world) {
				w.until("15m", "a", "c")
				w.expectHeld("x", c.held)
			})
		})
	}
}

func TestAHoldEndsWithItsPromise(t *testing.T) {
	for name, change := range map[string]cache.Object{
		"another strategy":      deployment("x", appsv1.RollingUpdateDeploymentStrategyType),
		"an orphaned set":       &appsv1.ReplicaSet{ObjectMeta: named("x")},
		"a namespace that goes": &v1.Namespace{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, defaults(), withNodes(podOf("ReplicaSet", "x"), setOf("x"), deployment("x", appsv1.RecreateDeploymentStrategyType)), func(w *world) {
				w.until("10m", "a", "c")
				w.expectHeld("x", true)
				w.put(change)
				w.expectHeld("x", false)
			})
		})
	}
}

func TestAnOwnerThatTheCacheLacksIsAskedFor(t *testing.T) {
	for kind, owners := range map[string][]cache.Object{
		"Job": {job("x", batchv1.Failed)}, "ReplicaSet": {setOf("x"), deployment("x", appsv1.RecreateDeploymentStrategyType)},
	} {
		inWorld(t, defaults(), withNodes(podOf(kind, "x")), func(w *world) {
			for _, owner := range owners {
				w.commitUnseen(owner)
			}
			w.until("10m", "a", "c")
			for _, owner := range owners {
				w.put(owner)
			}
			w.expectHeld("x", true)
		})
	}
}

func TestTheOutOfServiceTaintRemovesThePodsOfANodeThatIsNotReady(t *testing.T) {
	tolerant := func(pod *v1.Pod) { pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }
	pinned := podOf("ReplicaSet", "pinned")
	pinned.Status.Conditions = nil
	for _, effect := range []v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute} {
		policy := defaults()
		policy.Force = false
		inWorld(t, policy, withNodes(
			podOf("Job", "held"), job("held", batchv1.Failed), pod("daemon", "b", daemon), pod("mirror", "b", mirror), pod("tolerant", "b", tolerant), pinned,
			pod("deleted", "b", tolerant, func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }), pod("alive", "a"),
		), func(w *world) {
			w.until("1m", "a", "c")
			w.taint("b", v1.Taint{Key: v1.TaintNodeOutOfService, Effect: effect})
			w.expect("1m0s force daemon", "1m0s force deleted", "1m0s force held")
			if phase := w.state.Pods.Get(cache.KeyOf(pinned)).Status.Phase; phase != v1.PodFailed {
				t.Errorf("the pinned pod is %q", phase)
			}
			// On a node that is ready, it is a taint like any other.
			w.taint("a", v1.Taint{Key: v1.TaintNodeOutOfService, Effect: v1.TaintEffectNoExecute})
			w.until("3m", "a", "c")
			w.expect("1m0s delete alive")
		})
	}
}
