package apisync

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/status"
)

func second(n int64) metav1.Time { return metav1.Unix(1_800_000_000+n, 0) }

func TestANodeIsWrittenOnlyForAChangeOrAHeartbeat(t *testing.T) {
	local := v1.NodeStatus{Capacity: v1.ResourceList{"cpu": resource.MustParse("2")}, Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}}
	others := v1.NodeStatus{Capacity: v1.ResourceList{"example.com/dongle": resource.MustParse("1")}, Conditions: []v1.NodeCondition{{Type: "Cabled"}}}
	stored := mergeNodeStatus(others, local, second(0).Time)
	if len(stored.Capacity) != 2 || len(stored.Conditions) != 2 {
		t.Errorf("what others set is lost: %+v", stored)
	}
	if !equality.Semantic.DeepEqual(stored.Allocatable, others.Capacity) {
		t.Errorf("the extended resource is not allocatable: %v", stored.Allocatable)
	}
	withdrawn := stored
	withdrawn.Capacity = local.Capacity
	if left := mergeNodeStatus(withdrawn, local, second(0).Time).Allocatable; len(left) != 0 {
		t.Errorf("an extended resource outlasts its capacity: %v", left)
	}
	if !equality.Semantic.DeepEqual(stored, mergeNodeStatus(stored, local, second(299).Time)) {
		t.Error("an unchanged node is written")
	}
	if ready := mergeNodeStatus(stored, local, second(0).Add(5*time.Minute)).Conditions[1]; !ready.LastHeartbeatTime.Equal(new(second(300))) || !ready.LastTransitionTime.Equal(new(second(0))) {
		t.Errorf("the heartbeat is %+v", ready)
	}
}

func TestTheNewestVersionOfARemotePodWins(t *testing.T) {
	version := func(uid types.UID, version string) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: uid, ResourceVersion: version}}
	}
	var r apiPods
	for i, step := range []struct {
		act  func()
		want string
	}{
		{func() { r.replace([]*v1.Pod{version("a", "8")}) }, "a8"},
		{func() { r.refresh(apiPod{pod: version("a", "10"), list: 1}) }, "a10"},
		{func() { r.put(version("a", "9")) }, "a10"},
		// The store was restored, and an answer from before that comes late.
		{func() { r.replace([]*v1.Pod{version("a", "3")}) }, "a3"},
		{func() { r.refresh(apiPod{pod: version("a", "11"), list: 1}) }, "a3"},
		{func() { r.remove(version("a", "4")); r.refresh(apiPod{pod: version("a", "4"), list: 2}) }, ""},
		{func() { r.put(version("b", "5")); r.refresh(apiPod{pod: version("a", "6"), list: 2}) }, "b5"},
	} {
		step.act()
		got := ""
		if known, _ := r.get(types.NamespacedName{Name: "p"}); known.pod != nil {
			got = string(known.pod.UID) + known.pod.ResourceVersion
		}
		if got != step.want {
			t.Fatalf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

func TestWhenAMirrorIsStale(t *testing.T) {
	static := func(uid types.UID, label string) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{
			UID: uid, Labels: map[string]string{"l": label}, Annotations: map[string]string{desired.SourceAnnotation: desired.SourceFile},
		}}
	}
	first := static("1", "x")
	alive, unread := status.Entry{Pod: first, Stage: status.Observed}, desired.State{NotSynced: map[string]desired.NotSynced{desired.SourceFile: {Reason: "unread"}}}
	for name, c := range map[string]struct {
		change       func(mirror *v1.Pod)
		static       *v1.Pod
		local        status.Entry
		desiredState desired.State
		stale        bool
	}{
		"it is current":                {static: first, local: alive},
		"a user deleted it":            {static: first, local: alive, change: func(m *v1.Pod) { m.DeletionTimestamp = new(second(0)) }, stale: true},
		"its pod runs again":           {static: first, local: alive, change: func(m *v1.Pod) { m.Status.Phase = v1.PodFailed }, stale: true},
		"a label was edited":           {static: static("1", "y"), local: alive, stale: true},
		"its pod is being replaced":    {static: static("2", "x"), local: alive},
		"its pod has been replaced":    {static: static("2", "x"), desiredState: unread, stale: true},
		"its pod is stopping":          {local: alive},
		"its pod is gone":              {stale: true},
		"its source has not been read": {desiredState: unread},
	} {
		mirror := mirrorOf(first, "node")
		if c.change != nil {
			c.change(mirror)
		}
		if got := mirrorIsStale(mirror, c.static, c.local, c.desiredState); got != c.stale {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
