package replicasets

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func at(second int64) time.Time { return time.Unix(1_800_000_000+second, 0) }

func readyPod(name, node string, since int64, changes ...func(*v1.Pod)) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(at(since))}, Spec: v1.PodSpec{NodeName: node}, Status: v1.PodStatus{
		Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(at(since))}},
	}}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func TestOrderOfVictims(t *testing.T) {
	unready := func(pod *v1.Pod) { pod.Status.Conditions = nil }
	pending := func(pod *v1.Pod) { pod.Status = v1.PodStatus{Phase: v1.PodPending} }
	cost := func(value string) func(*v1.Pod) {
		return func(pod *v1.Pod) { pod.Annotations = map[string]string{v1.PodDeletionCost: value} }
	}
	restarted := func(pod *v1.Pod) { pod.Status.ContainerStatuses = []v1.ContainerStatus{{RestartCount: 3}} }
	for want, pods := range map[string][]*v1.Pod{
		"unplaced pending unready warming available": {
			readyPod("available", "a", 0, cost("-9")), readyPod("warming", "b", 95), readyPod("unready", "c", 0, unready, cost("9")),
			readyPod("pending", "d", 0, pending), readyPod("unplaced", "", 0, pending)},
		"cheap plain dear": {readyPod("dear", "a", 2, cost("5")), readyPod("plain", "a", 1), readyPod("cheap", "b", 0, cost("-1"))},
		"crashy young old": {readyPod("old", "a", 1), readyPod("young", "b", 2), readyPod("crashy", "c", 0, restarted)},
		"a3 b2 a2 b1 a1":   {readyPod("a1", "a", 1), readyPod("a2", "a", 2), readyPod("a3", "a", 3), readyPod("b1", "b", 4), readyPod("b2", "b", 5)},
		"beside alone":     {readyPod("alone", "a", 2), readyPod("beside", "shared", 1)},
	} {
		var names []string
		for _, pod := range orderVictims(pods, []*v1.Pod{readyPod("relative", "shared", 0)}, 10, at(100)) {
			names = append(names, pod.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
