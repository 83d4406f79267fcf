package nodelifecycle

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// withNodes has the ready nodes a, b and c.
func withNodes(pods ...cache.Object) []cache.Object {
	return append(pods, node("a", v1.ConditionTrue), node("b", v1.ConditionTrue), node("c", v1.ConditionTrue))
}

func isReady(status v1.ConditionStatus) v1.NodeCondition {
	return v1.NodeCondition{Type: v1.NodeReady, Status: status}
}

func daemon(pod *v1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
}

func mirror(pod *v1.Pod) { pod.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "hash"} }

func TestTheTimelineOfALostNode(t *testing.T) {
	inWorld(t, defaults(), withNodes(
		pod("plain", "b"), pod("elsewhere", "a"), pod("daemon", "b", daemon), pod("mirror", "b", mirror),
		pod("brief", "b", tolerating(new(int64(20))), func(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }),
		pod("forever", "b", tolerating(nil)), pod("ages", "b", tolerating(new(int64(math.MaxInt64)))),
		pod("done", "b", func(pod *v1.Pod) { pod.Status.Phase = v1.PodSucceeded }),
		pod("deleted", "b", tolerating(new(int64(60))), func(pod *v1.Pod) {
			pod.DeletionTimestamp = &metav1.Time{}
			pod.DeletionGracePeriodSeconds = new(int64(5))
		}),
	), func(w *world) {
		w.until("20s", "a", "b", "c")
		w.until("59s", "a", "c")
		w.expectTaints("b", "")
		w.until("60s", "a", "c")
		w.expectTaints("b", "unreachable:NoSchedule unreachable:NoExecute")
		for _, pod := range w.state.Pods.All() {
			if workload.Ready(pod) != (pod.Spec.NodeName == "a") {
				t.Errorf("pod %s: ready is %t", pod.Name, workload.Ready(pod))
			}
		}
		w.until("10m", "a", "c")
		w.expect("1m20s NodeLost brief", "1m20s delete brief", "2m0s NodeLost deleted", "2m5s force deleted",
			"6m0s NodeLost plain", "6m0s delete plain", "6m20s force brief", "6m30s force plain")
	})
}

func TestANodeThatReturnsInTimeLosesNothingAndStartsOver(t *testing.T) {
	policy := defaults()
	policy.Force = false
	inWorld(t, policy, withNodes(pod("web", "b")), func(w *world) {
		w.until("5m39s", "a", "c")
		w.report("b", isReady(v1.ConditionTrue))
		w.expectTaints("b", "")
		w.until("20m", "a", "c")
		w.expect("11m19s NodeLost web", "11m19s delete web")
	})
}

func TestALeaseAloneHoldsAnEvictionBack(t *testing.T) {
	inWorld(t, defaults(), withNodes(pod("web", "b")), func(w *world) {
		w.until("5m", "a", "c")
		w.until("7m", "a", "b", "c")
		w.expect()
	})
}

func TestNothingIsEvictedWhenAllGoSilentOrSoonAfter(t *testing.T) {
	inWorld(t, defaults(), withNodes(pod("hasty", "b", tolerating(new(int64(0)))), pod("plain", "b"), pod("late", "c")), func(w *world) {
		// Their last heartbeats are a period apart, so b is found silent while the others still count as ready.
		w.until("10s", "a", "c")
		w.until("10m")
		w.expectTaints("a", "unreachable:NoSchedule unreachable:NoExecute")
		w.report("a", isReady(v1.ConditionTrue))
		w.until("12m", "a")
		w.report("c", isReady(v1.ConditionTrue))
		w.until("15m", "a", "c")
		w.expect("10m40s NodeLost hasty", "10m40s delete hasty", "11m10s force hasty", "15m0s NodeLost plain", "15m0s delete plain")
	})
}

func TestAStartGivesEveryNodeItsTimeAgain(t *testing.T) {
	lost := node("b", v1.ConditionUnknown)
	lost.Spec.Taints = []v1.Taint{{Key: v1.TaintNodeUnreachable, Effect: v1.TaintEffectNoExecute, TimeAdded: &metav1.Time{}}}
	inWorld(t, defaults(), []cache.Object{node("a", v1.ConditionTrue), lost, pod("hasty", "b", tolerating(new(int64(0)))), pod("plain", "b")}, func(w *world) {
		w.until("5m", "a")
		w.expect("40s NodeLost hasty", "40s delete hasty", "1m10s force hasty", "5m0s NodeLost plain", "5m0s delete plain")
	})
}

func TestNodesLoseTheirPodsOneAtATime(t *testing.T) {
	inWorld(t, defaults(), withNodes(pod("b1", "b"), pod("b2", "b"), pod("c1", "c"), pod("c2", "c")), func(w *world) {
		w.until("6m", "a")
		var times []string
		for _, line := range w.log {
			if at, _, deleted := strings.Cut(line, " delete"); deleted {
				times = append(times, at)
			}
		}
		if want := []string{"5m40s", "5m40s", "5m50s", "5m50s"}; !slices.Equal(times, want) {
			t.Errorf("deleted at %v, want %v", times, want)
		}
	})
}

func TestOnlyAConflictOnTheReasonDelaysTheDelete(t *testing.T) {
	conflict := apierrors.NewConflict(v1.Resource("pods"), "web", errors.New("it has changed"))
	for _, c := range []struct {
		refusals []error
		want     []string
	}{
		{[]error{conflict, conflict}, []string{"5m40s NodeLost web", "5m40s delete web"}},
		{slices.Repeat([]error{apierrors.NewBadRequest("no")}, 9), []string{"5m40s delete web"}},
		{slices.Repeat([]error{apierrors.NewInternalError(errors.New("no"))}, 9), []string{"5m40s delete web"}},
	} {
		inWorld(t, defaults(), withNodes(pod("web", "b")), func(w *world) {
			w.until("5m", "a", "c")
			w.refusals = c.refusals
			w.until("6m", "a", "c")
			w.expect(c.want...)
		})
	}
}

func TestANodeThatReturnsBetweenTheMarkAndTheDeleteKeepsNoMark(t *testing.T) {
	inWorld(t, defaults(), withNodes(pod("web", "b")), func(w *world) {
		w.deleteRefusal = apierrors.NewBadRequest("no")
		w.until("6m", "a", "c")
		w.expectDisruption("web", v1.ConditionTrue)
		w.report("b", isReady(v1.ConditionTrue))
		w.expectDisruption("web", v1.ConditionFalse)
		w.expect("5m40s NodeLost web", "6m0s spared web")
	})
}

func TestAnothersMarkGoesIfNoDeleteFollows(t *testing.T) {
	markedBy := func(reason string) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: reason}}
		}
	}
	drained := markedBy("EvictionByEvictionAPI")
	inWorld(t, defaults(), withNodes(), func(w *world) {
		w.put(pod("forgotten", "a", drained))
		w.put(pod("deleted", "a", drained, func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }))
		w.put(pod("pressed", "a", markedBy(v1.PodReasonTerminationByKubelet)))
		w.until("1m59s", "a")
		w.expectDisruption("forgotten", v1.ConditionTrue)
		w.until("2m", "a")
		w.expectDisruption("forgotten", v1.ConditionFalse)
		w.expectDisruption("deleted", v1.ConditionTrue)
		w.expectDisruption("pressed", v1.ConditionTrue)
	})
}

func TestANodeThatSaysItIsNotReadyStopsItsPodsItself(t *testing.T) {
	inWorld(t, defaults(), withNodes(pod("web", "b")), func(w *world) {
		w.report("b", isReady(v1.ConditionFalse))
		w.until("10m", "a", "b", "c")
		w.expectTaints("b", "not-ready:NoSchedule not-ready:NoExecute")
		w.expect("5m0s delete web")
	})
}

func TestTaintsFollowConditionsAndLeaveAUsersAlone(t *testing.T) {
	inWorld(t, defaults(), []cache.Object{&v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: v1.NodeSpec{Unschedulable: true, Taints: []v1.Taint{{Key: "own", Effect: v1.TaintEffectNoSchedule}}},
	}}, func(w *world) {
		w.expectTaints("a", "own:NoSchedule not-ready:NoSchedule unschedulable:NoSchedule")
		w.until("40s")
		w.expectTaints("a", "own:NoSchedule unschedulable:NoSchedule unreachable:NoSchedule unreachable:NoExecute")
		w.report("a", isReady(v1.ConditionTrue), v1.NodeCondition{Type: v1.NodeMemoryPressure, Status: v1.ConditionTrue}, v1.NodeCondition{Type: v1.NodeDiskPressure, Status: v1.ConditionTrue})
		w.expectTaints("a", "own:NoSchedule unschedulable:NoSchedule memory-pressure:NoSchedule disk-pressure:NoSchedule")
	})
}

func TestAUsersTaintCountsFromWhenAPodMeetsIt(t *testing.T) {
	minute := tolerating(new(int64(time.Minute.Seconds())))
	inWorld(t, defaults(), withNodes(pod("daemon", "a", daemon), pod("mirror", "a", mirror), pod("early", "a", minute), pod("forever", "a", tolerating(nil))), func(w *world) {
		taint := func(taints ...v1.Taint) {
			node := w.node("a")
			node.Spec.Taints = taints
			w.put(node)
		}
		repair := v1.Taint{Key: "repair", Effect: v1.TaintEffectNoExecute}
		taint(repair)
		w.until("59s", "a")
		taint()
		w.until("2m", "a")
		taint(repair)
		w.until("2m30s", "a")
		w.put(pod("late", "a", minute))
		w.until("5m", "a")
		w.expect("0s delete daemon", "3m0s delete early", "3m30s delete late")
	})
}
