package policyfeed

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selector is one of a policy's, where a missing one leaves nothing out. What validation would have refused selects nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// Selects reports whether a policy isolates a pod of its namespace that has these labels.
func Selects(spec *networkingv1.NetworkPolicySpec, podLabels map[string]string) bool {
	return Selector(&spec.PodSelector).Matches(labels.Set(podLabels))
}
