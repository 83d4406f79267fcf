package podgc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

func pod(name, node string, phase v1.PodPhase, created int64) *v1.Pod {
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}, Spec: v1.PodSpec{NodeName: node}, Status: v1.PodStatus{Phase: phase}}
}

func finalizing(pod *v1.Pod) *v1.Pod {
	pod.DeletionTimestamp = &metav1.Time{}
	pod.DeletionGracePeriodSeconds = new(int64(0))
	pod.Finalizers = []string{"hold"}
	return pod
}

func expect(t *testing.T, plan reconcile.Plan, want string) {
	t.Helper()
	var stages []string
	for _, stage := range plan.Stages {
		var writes []string
		for _, write := range stage {
			what := string(write.Verb)
			if write.Deletion.Force {
				what = "force"
			} else if write.Verb == reconcile.UpdateStatus {
				what = string(write.Object.(*v1.Pod).Status.Phase)
			}
			writes = append(writes, what+" "+write.Object.GetName())
		}
		stages = append(stages, strings.Join(writes, ", "))
	}
	if !plan.Wake.IsZero() {
		stages = append(stages, fmt.Sprint("wake at ", plan.Wake.Unix()))
	}
	if got := strings.Join(stages, "; "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheOldestFinishedPodsBeyondTheLimitGo(t *testing.T) {
	for limit, want := range []string{"", "delete oldest, delete older", "delete oldest", ""} {
		state := cache.NewState(api.NewCatalog().Snapshot())
		wasDue := false
		controller := ForFinished(state, limit)
		controller.Watch(func(cache.Key) { wasDue = true })
		mirror := pod("mirror", "a", v1.PodFailed, 0)
		mirror.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "hash"}
		for _, pod := range []*v1.Pod{
			mirror, pod("running", "a", v1.PodRunning, 0), finalizing(pod("going", "a", v1.PodFailed, 0)),
			pod("new", "a", v1.PodFailed, 3), pod("oldest", "a", v1.PodSucceeded, 1), pod("older", "a", v1.PodFailed, 2),
		} {
			state.Pods.Put(pod)
		}
		expect(t, controller.Plan(cache.Key{}, time.Time{}, nil), want)
		if wasDue != (want != "") {
			t.Errorf("with a limit of %d, due is %t", limit, wasDue)
		}
	}
}

func TestPodsGoOnlyAfterTheirNodeHasBeenAbsentWithoutABreak(t *testing.T) {
	state := cache.NewState(api.NewCatalog().Snapshot())
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	controller := ForMissingNodes(state, 40*time.Second)
	controller.Watch(func(cache.Key) {})
	at := func(second int64) reconcile.Plan {
		return controller.Plan(cache.KeyOf(node), time.Unix(second, 0), nil)
	}
	state.Pods.Put(finalizing(pod("held", "a", v1.PodFailed, 0)))
	expect(t, at(1), "")
	state.Pods.Put(pod("running", "a", v1.PodRunning, 0))
	state.Pods.Put(pod("done", "a", v1.PodSucceeded, 0))
	expect(t, at(100), "wake at 140")
	state.Nodes.Put(node)
	state.Nodes.Remove(node)
	expect(t, at(140), "wake at 180")
	expect(t, at(180), "absent a; Failed running; force done, force running")
	state.Nodes.Put(node)
	expect(t, at(181), "")
}

func TestAPodThatIsDeletedBeforeItHasANodeFails(t *testing.T) {
	for want, pod := range map[string]*v1.Pod{"Failed p": finalizing(pod("p", "", v1.PodPending, 0)), "": finalizing(pod("p", "a", v1.PodPending, 0))} {
		state := cache.NewState(api.NewCatalog().Snapshot())
		state.Pods.Put(pod)
		expect(t, ForUnscheduled(state).Plan(cache.KeyOf(pod), time.Time{}, nil), want)
	}
}

func TestADeleteThatWasCutShortIsFinished(t *testing.T) {
	cutShort := finalizing(pod("p", "", v1.PodPending, 0))
	stopping := finalizing(pod("p", "a", v1.PodRunning, 0))
	cutShort.Finalizers = nil
	stopping.Finalizers = nil
	stopping.DeletionGracePeriodSeconds = new(int64(30))
	for pod, want := range map[*v1.Pod][2]string{
		cutShort: {"wake at 102", "force p"}, stopping: {}, finalizing(pod("p", "", v1.PodFailed, 0)): {}, pod("p", "", v1.PodPending, 0): {},
	} {
		state := cache.NewState(api.NewCatalog().Snapshot())
		wasDue := false
		controller := ForInterrupted(state)
		controller.Watch(func(cache.Key) { wasDue = true })
		state.Pods.Put(pod)
		if wasDue != (pod == cutShort) {
			t.Errorf("due is %t for %+v", wasDue, pod.ObjectMeta)
		}
		expect(t, controller.Plan(cache.KeyOf(pod), time.Unix(100, 0), nil), want[0])
		expect(t, controller.Plan(cache.KeyOf(pod), time.Unix(102, 0), nil), want[1])
	}
}
