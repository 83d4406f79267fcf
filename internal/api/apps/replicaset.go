package apps

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// ReplicaSets returns the catalogue entry.
func ReplicaSets() catalog.Resource {
	type replicaSet = *appsv1.ReplicaSet
	return catalog.Define(catalog.Resource{
		GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("replicasets"),
		Kind:                 "ReplicaSet",
		ShortNames:           []string{"rs"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		Scale: &catalog.Scale{
			Get: func(object catalog.Object) (desired, current int32, selector string) {
				set := object.(replicaSet)
				return *set.Spec.Replicas, set.Status.Replicas, columns.Selector(set.Spec.Selector)
			},
			Set: func(object catalog.Object, desired int32) { object.(replicaSet).Spec.Replicas = &desired },
		},
	}, &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}, catalog.Rules[replicaSet]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(set replicaSet) {
			apifield.Fill(&set.Spec.Replicas, new(int32(1)))
			podspec.SetTemplateDefaults(&set.Spec.Template.Spec)
		},
		PrepareCreate: func(set replicaSet) {
			set.Status = appsv1.ReplicaSetStatus{}
			set.Generation = 1
		},
		PrepareUpdate: func(set, old replicaSet) {
			set.Status = old.Status
			catalog.NextGeneration(set, old, apifield.Equal(set.Spec, old.Spec))
		},
		Validate: func(c *apifield.Checker, set replicaSet) {
			apifield.NonNegativeIfSet(c, field.NewPath("spec", "replicas"), set.Spec.Replicas)
			workloadspec.ValidateLongRunning(c, set.Spec.Selector, &set.Spec.Template, set.Spec.MinReadySeconds)
		},
		ValidateUpdate: func(c *apifield.Checker, set, old replicaSet) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), set.Spec.Selector, old.Spec.Selector)
		},
		PrepareStatus: func(set, old replicaSet) { set.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, set, _ replicaSet) {
			status := set.Status
			workloadspec.ValidateReplicaCounts(c, status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				workloadspec.Count("fullyLabeledReplicas", status.FullyLabeledReplicas))
			apifield.NonNegativeIfSet(c, field.NewPath("status", "terminatingReplicas"), status.TerminatingReplicas)
		},
		Columns: append([]columns.Column[replicaSet]{
			columns.Name[replicaSet](),
			columns.Count("Desired", "How many pods there should be.", func(set replicaSet) int32 { return *set.Spec.Replicas }),
			columns.Count("Current", "How many pods there are.", func(set replicaSet) int32 { return set.Status.Replicas }),
			columns.Count("Ready", "How many pods are ready.", func(set replicaSet) int32 { return set.Status.ReadyReplicas }),
			columns.Age[replicaSet](),
		}, columns.Template(
			func(set replicaSet) []v1.Container { return set.Spec.Template.Spec.Containers },
			func(set replicaSet) string { return metav1.FormatLabelSelector(set.Spec.Selector) })...),
	})
}
