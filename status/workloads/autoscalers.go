package workloads

import (
	"fmt"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/internal/api/autoscaling"
	"berth/internal/controller/autoscalers"
)

// describeAutoscaler always has it as current. Its conditions are up to a period old, so a wait would fail for what an edit has just fixed.
func describeAutoscaler(item *Item, autoscaler *v2.HorizontalPodAutoscaler) {
	problem, failing := autoscalers.Problem(autoscaler)
	active := autoscalers.Condition(autoscaler, v2.ScalingActive)
	target := autoscaler.Spec.ScaleTargetRef
	switch {
	case failing && problem.Reason == autoscalers.ReasonNodeSilent:
		item.say(Current, timeline.Progressing, "it cannot scale now: "+problem.Message, "")
	case failing:
		item.say(Current, timeline.Stuck, "it cannot scale: "+problem.Message, "")
	case active.Status == v1.ConditionTrue:
		item.say(Current, timeline.Settled, fmt.Sprintf("it has %s %s at %s (%s); %s",
			target.Kind, target.Name, counted(autoscaler.Status.DesiredReplicas, "replica"), autoscaling.Targets(autoscaler), active.Message), "")
	case active.Status == v1.ConditionFalse:
		item.say(Current, timeline.Settled, "it is not scaling, as "+active.Message, "")
	}
}
