package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/runtime"
)

func assignedPod(name string, containers ...string) *v1.Pod {
	pod := newPod(name, containers...)
	pod.Annotations[desired.SourceAnnotation] = desired.SourceAPI
	return pod
}

func assignedOnNode(containers ...runtime.Container) situation {
	for i := range containers {
		containers[i].Labels.Image, containers[i].Labels.Pod.Source = "image:1", desired.SourceAPI
	}
	return onNode(assignedPod("p", "a"), containers...)
}

func TestDecideForAnAssignedPod(t *testing.T) {
	deleted := func(s *situation) { s.wish.remove = true }
	for name, c := range map[string]struct {
		situation
		change func(*situation)
		want   string
	}{
		"it waits for its objects": {assignedOnNode(), func(s *situation) { s.wish.config = &desired.Config{Pending: "x"} }, ""},
		"and pulls meanwhile":      {assignedOnNode(), func(s *situation) { s.wish.config, s.images = &desired.Config{Pending: "x"}, nil }, "image:a"},
		"unless it has pull secrets": {assignedOnNode(), func(s *situation) {
			s.wish.config, s.images, s.wish.pod.Spec.ImagePullSecrets = &desired.Config{Pending: "x"}, nil, []v1.LocalObjectReference{{Name: "login"}}
		}, ""},
		"a new image stops the container": {assignedOnNode(runs("a")), func(s *situation) { s.wish.pod.Spec.Containers[0].Image = "image:2" }, "signal:a"},
		"and ends its back-off":           {assignedOnNode(exited("a", 1, 9)), func(s *situation) { s.wish.pod.Spec.Containers[0].Image = "image:2" }, "create:a"},
		"and starts it under Never": {assignedOnNode(exited("a", 0, 0)), func(s *situation) {
			s.wish.pod.Spec.RestartPolicy, s.record.Runs = v1.RestartPolicyNever, map[string]runRecord{"a": {Stop: stopRecord{Cause: causeImageChanged}}}
		}, "create:a"},
		"a terminal phase starts nothing": {assignedOnNode(), func(s *situation) { s.wish.pod.Status.Phase = v1.PodFailed }, "removeSandbox"},
		"and stops what runs":             {assignedOnNode(runs("a")), func(s *situation) { s.wish.pod.Status.Phase = v1.PodFailed }, "signal:a"},
		"an evicted one never returns": {assignedOnNode(), func(s *situation) {
			s.observed.Sandbox, s.attachment, s.record.Failure = nil, nil, failureRecord{Reason: reasonEvicted, At: at(0), Reclaimed: true}
		}, ""},
		"a deleted one that never ran goes": {assignedOnNode(), deleted, "removePod"},
		"an exit waits to be reported":      {assignedOnNode(exited("a", 3, 0)), func(s *situation) { deleted(s); s.now = at(95.5) }, "wake@96"},
		"but the address does not":          {assignedOnNode(exited("a", 3, 0)), deleted, "removeSandbox"},
		"nor is the exit lost in a restart": {assignedOnNode(exited("a", 3, 0)), func(s *situation) { s.wish, s.record.Terminating = wish{hold: "unread"}, at(90) }, "removeSandbox"},
		"once reported, it goes":            {assignedOnNode(exited("a", 3, 0)), func(s *situation) { deleted(s); s.wish.pod.Status.Phase = v1.PodFailed }, "removePod"},
		"as it does when nobody waits":      {assignedOnNode(exited("a", 3, 0)), func(s *situation) { s.wish = wish{remove: true} }, "removePod"},
	} {
		t.Run(name, func(t *testing.T) {
			c.change(&c.situation)
			if got := summary(decide(c.situation)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDeletionsOnlyBringTheDeadlineForward(t *testing.T) {
	for seed := range uint64(500) {
		random, c := rand.New(rand.NewPCG(seed, 0)), runs("a")
		c.Labels.Stop.PreStop = &v1.LifecycleHandler{}
		s := assignedOnNode(c)
		began, shortest, forced := s.now, time.Hour, false
		for range 1 + random.IntN(5) {
			period := time.Duration(random.IntN(4)*20) * time.Second
			s.wish.remove, s.wish.grace = true, deletionGrace{true, period}
			shortest, forced = min(shortest, max(period, minSignalToKill)), forced || period == 0
			s.record = decide(s).record
			if stop := s.record.Runs["a"].Stop; !stop.Began.Equal(began) || !stop.Deadline.Equal(began.Add(shortest)) || stop.PreStop.Due == forced {
				t.Fatalf("seed %d: the shortest period is %s, and the stop is %+v", seed, shortest, stop)
			}
			s.now = s.now.Add(time.Duration(random.IntN(30)) * time.Second)
		}
	}
}

func TestAForcedDeletionIsRememberedAfterThePodHasLeftItsSource(t *testing.T) {
	pod, known := assignedPod("p", "a"), map[types.UID]knownPod{}
	for _, state := range []desired.State{{Pods: []*v1.Pod{pod}}, {Forced: sets.New(pod.UID, "never-seen")}, {}} {
		noteSources(state, known)
	}
	if got := assign(desired.State{}, known, roomFor(0)); len(got) != 1 || got[pod.UID] != (wish{remove: true, grace: deletionGrace{asked: true}}) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyPodsThatStayMakeAnAssignedPodFail(t *testing.T) {
	claiming := func(pod *v1.Pod) *v1.Pod {
		pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
		return pod
	}
	for name, c := range map[string]struct {
		newcomer                 *v1.Pod
		staying, deleted, orphan bool
		want                     string
	}{
		"the holder stays":              {newcomer: assignedPod("new", "a"), staying: true, want: "OutOfcpu true"},
		"the holder is finishing":       {newcomer: assignedPod("new", "a"), want: "OutOfcpu false"},
		"the holder is deleted":         {newcomer: assignedPod("new", "a"), staying: true, deleted: true, want: "OutOfcpu false"},
		"the holder was forced out":     {newcomer: assignedPod("new", "a"), staying: true, orphan: true, want: "OutOfcpu false"},
		"a static pod waits regardless": {newcomer: newPod("new", "a"), staying: true, want: "OutOfcpu false"},
	} {
		t.Run(name, func(t *testing.T) {
			holder := claiming(assignedPod("holder", "a"))
			if c.deleted {
				holder.DeletionTimestamp = &metav1.Time{}
			}
			held := knownAs(holder)
			held.admitted, held.staying = true, c.staying
			state, known := desired.State{Pods: []*v1.Pod{claiming(c.newcomer)}}, map[types.UID]knownPod{holder.UID: held}
			if !c.orphan {
				state.Pods = append(state.Pods, holder)
			}
			noteSources(state, known)
			if got := assign(state, known, roomFor(1000))["new"].misfit; fmt.Sprint(got.reason, " ", got.final) != c.want {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestAnAssignedPodNeverTakesAStaticPodsName(t *testing.T) {
	static, assigned, known := newPod("p", "a"), assignedPod("p", "a"), map[types.UID]knownPod{}
	assigned.UID = "other"
	state := desired.State{Pods: []*v1.Pod{static, assigned}}
	noteSources(state, known)
	if wishes := assign(state, known, roomFor(0)); wishes["p"] != (wish{pod: static}) || !wishes["other"].misfit.final {
		t.Errorf("got %+v", wishes)
	}
}
