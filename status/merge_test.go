package status

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		"a lost container is not running": {statusOf("Running", "", running), statusOf("Failed", ReasonTerminating, waiting), "Failed exit:137"},
		"a refused pod shows its reason":  {v1.PodStatus{Phase: "Pending"}, statusOf("Failed", "OutOfcpu", waiting), "Failed OutOfcpu"},
		"a running pod shows its phase":   {v1.PodStatus{}, statusOf("Running", "VolumeNotUpdated", running), "Running running:true"},
		"an eviction is a disruption": {
			v1.PodStatus{}, statusOf("Failed", ReasonEvicted, exited, is("Ready", "False", 7)), "Failed Evicted exit:3 Ready=False@7 DisruptionTarget=True@7"},
	} {
		t.Run(name, func(t *testing.T) {
			local := &v1.Pod{Status: c.local}
			merged := Merge(&v1.Pod{Status: c.remote}, local, 1)
			if got := brief(merged); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if again := Merge(&v1.Pod{Status: merged}, local, 1); !equality.Semantic.DeepEqual(again, merged) {
				t.Errorf("a second merge would write again: %s", brief(again))
			}
		})
	}
}
