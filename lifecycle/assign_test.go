package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
)

func roomFor(milliCPU int64) room {
	return room{allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}}
}

func knownAs(pod *v1.Pod) knownPod {
	return knownPod{source: desired.SourceOf(pod), name: fullName(pod), pod: pod, claims: claimsOf(pod)}
}

func TestTheFateOfAPodThatNoSourceLists(t *testing.T) {
	unread := map[string]desired.Doubt{desired.SourceFile: {Reason: "unread"}}
	orphan := knownPod{source: desired.SourceFile, name: "default/app"}
	fromURL := newPod("app", "a")
	fromURL.Annotations[desired.SourceAnnotation] = desired.SourceHTTP
	for name, c := range map[string]struct {
		old       knownPod
		doubts    map[string]desired.Doubt
		successor *v1.Pod
		prepared  bool
		removed   bool
	}{
		"its source is read":                {old: orphan, removed: true},
		"its source is unread":              {old: orphan, doubts: unread},
		"another source is unread":          {old: orphan, doubts: map[string]desired.Doubt{desired.SourceHTTP: {Reason: "unread"}}, removed: true},
		"the source is known to drop it":    {old: orphan, doubts: map[string]desired.Doubt{desired.SourceFile: {Reason: "x", Accounted: sets.New[types.UID]("old")}}, removed: true},
		"it was dropped in this run":        {old: knownAs(newPod("app", "a")), doubts: unread, removed: true},
		"only its folder is left":           {old: knownPod{}, doubts: unread},
		"its successor is not prepared":     {old: orphan, successor: newPod("app", "a")},
		"its successor is prepared":         {old: orphan, doubts: unread, successor: newPod("app", "a"), prepared: true, removed: true},
		"a lesser source wants its name":    {old: orphan, doubts: unread, successor: fromURL, prepared: true},
		"it never ran, and has a successor": {old: knownPod{source: desired.SourceFile, name: "default/app", news: news{idle: true}}, successor: newPod("app", "a"), removed: true},
	} {
		t.Run(name, func(t *testing.T) {
			state, known := desired.State{Doubts: c.doubts}, map[types.UID]knownPod{"old": c.old}
			if c.successor != nil {
				next := knownAs(c.successor)
				next.prepared = c.prepared
				state.Pods, known["app"] = []*v1.Pod{c.successor}, next
			}
			wishes := assign(state, known, roomFor(0))
			if old := wishes["old"]; old.remove != c.removed || (old.hold == "") != c.removed {
				t.Errorf("got %+v, want removed=%v", old, c.removed)
			}
			if c.successor != nil && wishes["app"].blocked == "" {
				t.Error("the successor may start while its predecessor exists")
			}
		})
	}
}

func TestAdmissionNeverOvercommitsAndLeavesNoFittingPodOut(t *testing.T) {
	for seed := range uint64(300) {
		random, known := rand.New(rand.NewPCG(seed, 0)), map[types.UID]knownPod{}
		var wanted []*v1.Pod
		for i := range 1 + random.IntN(10) {
			pod := newPod(fmt.Sprint("pod", i), "a")
			pod.Spec.Priority = new(random.Int32N(3))
			pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: *resource.NewMilliQuantity(random.Int64N(700), resource.DecimalSI)}
			wanted, known[pod.UID] = append(wanted, pod), knownAs(pod)
		}
		misfits, free := roomFor(1000).admit(wanted, known), int64(1000)
		asks := func(uid types.UID) int64 { return new(known[uid].claims.Requests).Cpu().MilliValue() }
		for _, pod := range wanted {
			if misfits[pod.UID].reason == "" {
				free -= asks(pod.UID)
			}
		}
		if free < 0 {
			t.Fatalf("seed %d: overcommitted by %dm", seed, -free)
		}
		for uid, misfit := range misfits {
			if misfit.reason != "OutOfcpu" || asks(uid) <= free {
				t.Fatalf("seed %d: %s asks for %dm of %dm free, and got %+v", seed, uid, asks(uid), free, misfit)
			}
		}
	}
}
