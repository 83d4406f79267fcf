package core

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/podspec"
)

// Pods returns the catalogue entry.
func Pods() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("pods"),
		Kind:                 "Pod",
		ShortNames:           []string{"po"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
		Index: &catalog.Index{
			Field: "spec.nodeName",
			Value: func(pod catalog.Object) string { return pod.(*v1.Pod).Spec.NodeName },
		},
		DeletedFirst: true,
		RarelyOwner:  true,
	}, &v1.Pod{}, &v1.PodList{}, catalog.Rules[*v1.Pod]{
		Default: func(pod *v1.Pod) {
			podspec.SetSpecDefaults(&pod.Spec)
			defaultPodStatus(&pod.Status)
		},
		PrepareCreate: preparePod,
		PrepareUpdate: func(pod, old *v1.Pod) {
			pod.Status = old.Status
			catalog.NextGeneration(pod, old, apifield.Equal(pod.Spec, old.Spec))
		},
		ValidateCreate: func(c *apifield.Checker, pod *v1.Pod) { c.Add(podspec.ValidateCreate(pod)...) },
		ValidateUpdate: func(c *apifield.Checker, pod, old *v1.Pod) { c.Add(podspec.ValidateUpdate(pod, old)...) },
		PrepareStatus:  preparePodStatus,
		ValidateStatus: validatePodStatus,
		Fields: func(pod *v1.Pod) fields.Set {
			return fields.Set{
				"spec.nodeName": pod.Spec.NodeName, "spec.restartPolicy": string(pod.Spec.RestartPolicy),
				"spec.schedulerName": pod.Spec.SchedulerName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
				"spec.hostNetwork": strconv.FormatBool(pod.Spec.HostNetwork), "status.phase": string(pod.Status.Phase),
				"status.podIP": pod.Status.PodIP, "status.nominatedNodeName": pod.Status.NominatedNodeName,
			}
		},
		Columns:       podColumns(),
		RowConditions: podRowConditions,
	})
}

func preparePod(pod *v1.Pod) {
	pod.Generation = 1
	pod.Status = v1.PodStatus{Phase: v1.PodPending, QOSClass: podspec.QOSClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []v1.PodCondition{{
			Type:               v1.PodScheduled,
			Status:             v1.ConditionFalse,
			Reason:             v1.PodReasonSchedulingGated,
			LastTransitionTime: pod.CreationTimestamp,
			Message:            "The pod waits until its spec.schedulingGates are removed",
		}}
	}
	for _, term := range podspec.AffinityTerms(&pod.Spec) {
		requireLabels(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
		requireLabels(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, pod.Labels)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		requireLabels(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
	}
	for container := range podspec.Containers(&pod.Spec) {
		// Nodes read only the field, so the older annotation would otherwise confine nothing.
		profile := podspec.AnnotatedAppArmor(pod.Annotations, container.Name)
		if profile != nil && !apifield.Equal(profile, pod.Spec.SecurityContext.AppArmorProfile) {
			apifield.Fill(&container.SecurityContext, &v1.SecurityContext{})
			apifield.Fill(&container.SecurityContext.AppArmorProfile, profile)
		}
	}
}

// requireLabels writes the pod's own values of some labels into a selector, so that later label changes do not move it.
func requireLabels(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator, labels map[string]string) {
	for _, key := range keys {
		value, labelled := labels[key]
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
		isIt := func(other metav1.LabelSelectorRequirement) bool { return apifield.Equal(other, requirement) }
		if labelled && selector != nil && !slices.ContainsFunc(selector.MatchExpressions, isIt) {
			selector.MatchExpressions = append(selector.MatchExpressions, requirement)
		}
	}
}
