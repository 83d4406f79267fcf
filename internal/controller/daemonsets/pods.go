package daemonsets

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/apifield"
	"berth/internal/api/apps"
)

const hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey

// templateOf adds what every pod of the set gets: the template's hash, and tolerance of the taints that Berth itself sets.
func templateOf(set *appsv1.DaemonSet) *v1.PodTemplateSpec {
	template := set.Spec.Template.DeepCopy()
	metav1.SetMetaDataLabel(&template.ObjectMeta, hashLabel, apps.TemplateHash(set))
	spec := &template.Spec
	tolerate := func(effect v1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: effect}
			spec.Tolerations = append(slices.DeleteFunc(spec.Tolerations, func(own v1.Toleration) bool { return own.MatchToleration(&toleration) }), toleration)
		}
	}
	tolerate(v1.TaintEffectNoExecute, v1.TaintNodeNotReady, v1.TaintNodeUnreachable)
	tolerate(v1.TaintEffectNoSchedule, v1.TaintNodeDiskPressure, v1.TaintNodeMemoryPressure, v1.TaintNodePIDPressure, v1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(v1.TaintEffectNoSchedule, v1.TaintNodeNetworkUnavailable)
	}
	return template
}

// pinToNode leaves the scheduler one node to choose, so that it still checks the capacity and says why a pod waits.
func pinToNode(pod *v1.Pod, node string) {
	apifield.Fill(&pod.Spec.Affinity, &v1.Affinity{})
	apifield.Fill(&pod.Spec.Affinity.NodeAffinity, &v1.NodeAffinity{})
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchFields: []v1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: v1.NodeSelectorOpIn, Values: []string{node}}},
	}}}
}

// nodeOf is where a pod is bound or pinned, or "".
func nodeOf(pod *v1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == v1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
