package workloads

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/internal/api/policyfeed"
)

// describePolicy has it as current even if it cannot fence a pod, as that may be meant: a policy for a whole namespace also selects those with hostNetwork.
func (p pass) describePolicy(item *Item, policy *networkingv1.NetworkPolicy) {
	isolated, unfenced := 0, ""
	selector := policyfeed.Selector(&policy.Spec.PodSelector)
	for _, pod := range p.Desired().Pods {
		if desired.Assigned(pod.Pod) || pod.Namespace != policy.Namespace || desired.Ending(pod.Pod) || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if why := p.WhyUnfenced(pod.Pod); why != "" {
			unfenced = "; Berth does not enforce it on pod " + pod.Name + ", as " + why
		} else {
			isolated++
		}
	}
	item.say(Current, timeline.Settled, "it isolates "+counted(isolated, "pod")+unfenced, "")
}
