package apisync

import (
	"fmt"
	"strings"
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

func statusOf(phase v1.PodPhase, reason string, state v1.ContainerState, conditions ...v1.PodCondition) v1.PodStatus {
	return v1.PodStatus{Phase: phase, Reason: reason, ContainerStatuses: []v1.ContainerStatus{{Name: "a", State: state}}, Conditions: conditions}
}

func brief(podStatus v1.PodStatus) string {
	words := []string{string(podStatus.Phase), podStatus.Reason}
	for _, c := range podStatus.ContainerStatuses {
		if ended := c.State.Terminated; ended != nil {
			words = append(words, fmt.Sprint("exit:", ended.ExitCode))
		} else {
			words = append(words, fmt.Sprint("running:", c.State.Running != nil))
		}
	}
	for _, c := range podStatus.Conditions {
		words = append(words, fmt.Sprintf("%s=%s@%d", c.Type, c.Status, c.LastTransitionTime.Unix()-second(0).Unix()))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func TestMergeStatus(t *testing.T) {
	running, waiting := v1.ContainerState{Running: &v1.ContainerStateRunning{}}, v1.ContainerState{Waiting: &v1.ContainerStateWaiting{}}
	exited := v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 3}}
	is := func(kind v1.PodConditionType, podStatus v1.ConditionStatus, at int64) v1.PodCondition {
		return v1.PodCondition{Type: kind, Status: podStatus, LastTransitionTime: second(at)}
	}
	for name, c := range map[string]struct {
		remote, local v1.PodStatus
		want          string
	}{
		"others' conditions stay": {
			statusOf("Pending", "", waiting, is("PodScheduled", "True", 1), is("gate", "True", 2)),
			statusOf("Running", "", running, is("gate", "False", 0), is("Ready", "True", 5), is("PodScheduled", "True", 3)),
			"Running running:true PodScheduled=True@1 gate=True@2 Ready=True@5"},
		"Ready is taken back from a node controller": {
			statusOf("Running", "NodeLost", running, is("Ready", "False", 50)), statusOf("Running", "", running, is("Ready", "True", 5)), "Running running:true Ready=True@50"},
		"a flap between two writes shows": {
			statusOf("Running", "", running, is("Ready", "True", 5)), statusOf("Running", "", running, is("Ready", "True", 9)), "Running running:true Ready=True@9"},
		"a terminal phase is never left":  {statusOf("Failed", "Evicted", exited), statusOf("Running", "", running), "Failed Evicted exit:3"},
		"nor changed":                     {statusOf("Failed", "Gone", running), statusOf("Succeeded", "", exited), "Failed Gone exit:3"},
		"a forgotten exit stays":          {statusOf("Failed", "", exited), statusOf("Failed", "", waiting), "Failed exit:3"},
		"a lost container is not running": {statusOf("Running", "", running), statusOf("Failed", status.ReasonTerminating, waiting), "Failed exit:137"},
		"a refused pod shows its reason":  {v1.PodStatus{Phase: "Pending"}, statusOf("Failed", "OutOfcpu", waiting), "Failed OutOfcpu"},
		"a running pod shows its phase":   {v1.PodStatus{}, statusOf("Running", "VolumeNotUpdated", running), "Running running:true"},
		"an eviction is a disruption": {
			v1.PodStatus{}, statusOf("Failed", status.ReasonEvicted, exited, is("Ready", "False", 7)), "Failed Evicted exit:3 Ready=False@7 DisruptionTarget=True@7"},
	} {
		t.Run(name, func(t *testing.T) {
			local := &v1.Pod{Status: c.local}
			merged := mergeStatus(&v1.Pod{Status: c.remote}, local, 1)
			if got := brief(merged); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if again := mergeStatus(&v1.Pod{Status: merged}, local, 1); !equality.Semantic.DeepEqual(again, merged) {
				t.Errorf("a second merge would write again: %s", brief(again))
			}
		})
	}
}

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
