package status

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/timeline"
)

func addRunningPod(store *Store, name string, uid types.UID) {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}, Status: v1.PodStatus{Phase: v1.PodRunning}}
	store.SetPod(pod, Observed, timeline.Details{Wait: timeline.Wait{State: timeline.Settled, What: "ready"}})
}

func TestAReplacedPodIsNotListedAsGone(t *testing.T) {
	store := &Store{}
	for _, name := range []string{"web", "job"} {
		addRunningPod(store, name, types.UID(name+"1"))
		store.DeletePod(types.UID(name + "1"))
		addRunningPod(store, name, types.UID(name+"2"))
	}
	store.DeletePod("job2")
	var listed []string
	for _, pod := range store.DescribeAll() {
		listed = append(listed, string(pod.UID)+":"+pod.State)
	}
	if got, want := fmt.Sprint(listed), "[web2:Running job2:Gone]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if earlier := store.Describe("", "web")[0].Earlier; len(earlier) != 1 {
		t.Errorf("the earlier pods of the name are %+v", earlier)
	}
}
