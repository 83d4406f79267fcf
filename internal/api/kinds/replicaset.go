package kinds

import (
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

func replicaSetKind() Kind {
	type replicaSet = *appsv1.ReplicaSet
	return rules[replicaSet]{
		name: apivalidation.NameIsDNSSubdomain,
		defaults: func(set replicaSet) {
			apifield.Fill(&set.Spec.Replicas, new(int32(1)))
			podspec.SetTemplateDefaults(&set.Spec.Template.Spec)
		},
		prepareCreate: func(set replicaSet) { set.Status, set.Generation = appsv1.ReplicaSetStatus{}, 1 },
		prepareUpdate: func(set, old replicaSet) {
			set.Status = old.Status
			nextGeneration(set, old, same(set.Spec, old.Spec))
		},
		check: func(c *checker, set replicaSet) {
			apifield.NonNegativeIfSet(c, field.NewPath("spec", "replicas"), set.Spec.Replicas)
			c.lastingPods(set.Spec.Selector, &set.Spec.Template, set.Spec.MinReadySeconds)
		},
		checkUpdate: func(c *checker, set, old replicaSet) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), set.Spec.Selector, old.Spec.Selector)
		},
		prepareStatus: func(set, old replicaSet) { set.Spec = old.Spec },
		checkStatus: func(c *checker, set, _ replicaSet) {
			status := set.Status
			c.replicaCounts(status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				count{"fullyLabeledReplicas", status.FullyLabeledReplicas})
			apifield.NonNegativeIfSet(c, field.NewPath("status", "terminatingReplicas"), status.TerminatingReplicas)
		},
		columns: append([]column[replicaSet]{
			nameColumn[replicaSet](),
			countColumn("Desired", "How many pods there should be.", func(set replicaSet) int32 { return *set.Spec.Replicas }),
			countColumn("Current", "How many pods there are.", func(set replicaSet) int32 { return set.Status.Replicas }),
			countColumn("Ready", "How many pods are ready.", func(set replicaSet) int32 { return set.Status.ReadyReplicas }),
			ageColumn[replicaSet](),
		}, templateColumns(
			func(set replicaSet) []v1.Container { return set.Spec.Template.Spec.Containers },
			func(set replicaSet) string { return metav1.FormatLabelSelector(set.Spec.Selector) })...),
	}.complete(Kind{
		Resource: appsv1.SchemeGroupVersion.WithResource("replicasets"), Name: "ReplicaSet",
		ShortNames: []string{"rs"}, Categories: []string{"all"}, Namespaced: true, UnconditionalUpdate: true,
		Scale: &Scale{
			Get: func(object Object) (wanted, current int32, selector string) {
				set := object.(replicaSet)
				return *set.Spec.Replicas, set.Status.Replicas, selectorText(set.Spec.Selector)
			},
			Set: func(object Object, wanted int32) { object.(replicaSet).Spec.Replicas = &wanted },
		},
	}, &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{})
}
