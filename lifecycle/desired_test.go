package lifecycle

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/plan/plantest"
)

func nodeWith(milliCPU int64) admission.Node {
	return admission.Node{Allocatable: v1.ResourceList{v1.ResourcePods: resource.MustParse("100"), v1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}}
}

func stateOf(pods ...*v1.Pod) *desired.State {
	state := &desired.State{}
	for _, pod := range pods {
		state.Pods = append(state.Pods, desired.NewPod(pod))
	}
	return state
}

func TestTheGoalOfAPodThatNoSourceLists(t *testing.T) {
	unread := map[string]desired.NotSynced{desired.SourceFile: {Reason: "unread"}}
	orphan := knownPod{source: desired.SourceFile, name: "default/app"}
	dropped, neverRan := orphan, orphan
	dropped.last = desired.NewPod(plantest.StaticPod("app", "a"))
	neverRan.status.idle = true
	fromURL := plantest.StaticPod("app", "a")
	fromURL.Annotations[desired.SourceAnnotation] = desired.SourceHTTP
	for name, c := range map[string]struct {
		old       knownPod
		notSynced map[string]desired.NotSynced
		successor *v1.Pod
		prepared  bool
		want      plan.Goal
	}{
		"its source is read":                {old: orphan, want: plan.GoalRemove},
		"its source is unread":              {old: orphan, notSynced: unread, want: plan.GoalHold},
		"another source is unread":          {old: orphan, notSynced: map[string]desired.NotSynced{desired.SourceHTTP: {Reason: "unread"}}, want: plan.GoalRemove},
		"the source is known to drop it":    {old: orphan, notSynced: map[string]desired.NotSynced{desired.SourceFile: {Accounted: sets.New[types.UID]("old")}}, want: plan.GoalRemove},
		"it was dropped in this run":        {old: dropped, notSynced: unread, want: plan.GoalRemove},
		"only its folder is left":           {notSynced: unread, want: plan.GoalHold},
		"its successor is not prepared":     {old: orphan, successor: plantest.StaticPod("app", "a"), want: plan.GoalRunUntilReplaced},
		"its successor is prepared":         {old: orphan, notSynced: unread, successor: plantest.StaticPod("app", "a"), prepared: true, want: plan.GoalRemove},
		"a lesser source wants its name":    {old: orphan, notSynced: unread, successor: fromURL, prepared: true, want: plan.GoalHold},
		"it never ran, and has a successor": {old: neverRan, successor: plantest.StaticPod("app", "a"), want: plan.GoalRemove},
	} {
		t.Run(name, func(t *testing.T) {
			table, state := newPodTable("node"), stateOf()
			table.known["old"] = &c.old
			if c.successor != nil {
				state = stateOf(c.successor)
				table.get("app").status.prepared = c.prepared
			}
			state.NotSynced = c.notSynced
			states := table.desiredStates(state, nodeWith(0))
			if got := states["old"]; got.Goal != c.want {
				t.Errorf("got %+v, want the goal %d", got, c.want)
			}
			if c.successor != nil && !states["app"].Predecessor.Exists() {
				t.Error("the successor may start while its predecessor exists")
			}
		})
	}
}

func TestAForcedDeletionIsRememberedAfterThePodHasLeftItsSource(t *testing.T) {
	pod, table := plantest.AssignedPod("p", "a"), newPodTable("node")
	table.desiredStates(stateOf(pod), nodeWith(0))
	table.desiredStates(&desired.State{ForceDeleted: sets.New(pod.UID, "never-seen")}, nodeWith(0))
	got := table.desiredStates(stateOf(), nodeWith(0))
	if len(got) != 1 || got[pod.UID].Desired != (plan.Desired{Goal: plan.GoalRemove, Deletion: plan.Deletion{Requested: true}}) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyPodsThatStayMakeAnAssignedPodFail(t *testing.T) {
	requestingOneCPU := func(pod *v1.Pod) *v1.Pod {
		pod.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
		return pod
	}
	for name, c := range map[string]struct {
		newcomer                 *v1.Pod
		staying, deleted, orphan bool
		want                     plan.Goal
	}{
		"the holder stays":              {newcomer: plantest.AssignedPod("new", "a"), staying: true, want: plan.GoalReject},
		"the holder is finishing":       {newcomer: plantest.AssignedPod("new", "a"), want: plan.GoalAwaitAdmission},
		"the holder is deleted":         {newcomer: plantest.AssignedPod("new", "a"), staying: true, deleted: true, want: plan.GoalAwaitAdmission},
		"the holder was forced out":     {newcomer: plantest.AssignedPod("new", "a"), staying: true, orphan: true, want: plan.GoalAwaitAdmission},
		"a static pod waits regardless": {newcomer: plantest.StaticPod("new", "a"), staying: true, want: plan.GoalAwaitAdmission},
	} {
		t.Run(name, func(t *testing.T) {
			table, holder := newPodTable("node"), requestingOneCPU(plantest.AssignedPod("holder", "a"))
			table.listed = true
			table.desiredStates(stateOf(holder), nodeWith(1000))
			table.get(holder.UID).status.staying = c.staying
			if c.deleted {
				holder.DeletionTimestamp = &metav1.Time{}
			}
			pods := []*v1.Pod{requestingOneCPU(c.newcomer)}
			if !c.orphan {
				pods = append(pods, holder)
			}
			if got := table.desiredStates(stateOf(pods...), nodeWith(1000))["new"]; got.Goal != c.want || got.Admission.Reason != "OutOfcpu" {
				t.Errorf("got %+v, want the goal %d", got, c.want)
			}
		})
	}
}

func TestAnAssignedPodNeverTakesAStaticPodsName(t *testing.T) {
	static, assigned, table := plantest.StaticPod("p", "a"), plantest.AssignedPod("p", "a"), newPodTable("node")
	assigned.UID = "other"
	states := table.desiredStates(stateOf(static, assigned), nodeWith(0))
	if states["p"].Desired != (plan.Desired{Goal: plan.GoalRun, Pod: static}) || states["other"].Goal != plan.GoalReject {
		t.Errorf("got %+v", states)
	}
}

func TestAWorkerIsWokenByAChangeAndNotByACopy(t *testing.T) {
	table := newPodTable("node")
	updateFor := func(pod *v1.Pod, token string) podUpdate {
		state := stateOf(pod)
		state.Configs = map[string]*desired.Config{desired.SourceFile: desired.NewConfig(desired.ConfigContents{Tokens: map[podspec.TokenKind]string{{}: token}})}
		return podUpdate{desiredPod: table.desiredStates(state, nodeWith(0))[pod.UID], nodeState: nodeState{runtimeErr: outage("no socket")}}
	}
	pod := plantest.StaticPod("p", "a")
	first := updateFor(pod, "a")
	if !updateFor(pod.DeepCopy(), "a").equal(first) {
		t.Error("fresh copies count as a change")
	}
	if updateFor(pod, "b").equal(first) {
		t.Error("another configuration goes unnoticed")
	}
	pod.Labels = map[string]string{"edited": "yes"}
	if updateFor(pod, "a").equal(first) {
		t.Error("an edit behind the same pointer goes unnoticed")
	}
}
