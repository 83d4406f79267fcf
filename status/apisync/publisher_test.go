package apisync

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/status"
)

func TestANodeThatIsTakenForUnreachableReportsAtOnce(t *testing.T) {
	for reason, heartbeats := range map[string]int{"NodeNotReady": 1, "ContainersNotReady": 0} {
		p := NewPublisher(Options{Store: &status.Store{}})
		t.Cleanup(p.queue.ShutDown)
		p.remote.replace(nil)
		p.Changed(&v1.Pod{Status: v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionFalse, Reason: reason}}}})
		if len(p.nodeChanged) != heartbeats {
			t.Errorf("after %s, %d heartbeats are due, want %d", reason, len(p.nodeChanged), heartbeats)
		}
	}
}
