package apps

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/core"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// StatefulSets returns the catalogue entry.
func StatefulSets() catalog.Resource {
	type statefulSet = *appsv1.StatefulSet
	return catalog.Define(catalog.Resource{
		GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		Kind:                 "StatefulSet",
		ShortNames:           []string{"sts"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		Scale: &catalog.Scale{
			Get: func(object catalog.Object) (desired, current int32, selector string) {
				set := object.(statefulSet)
				return *set.Spec.Replicas, set.Status.Replicas, columns.Selector(set.Spec.Selector)
			},
			Set: func(object catalog.Object, desired int32) { object.(statefulSet).Spec.Replicas = &desired },
		},
	}, &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}, catalog.Rules[statefulSet]{
		// The name starts the host names of the pods.
		ValidateName: apivalidation.NameIsDNSLabel,
		Default:      defaultStatefulSet,
		PrepareCreate: func(set statefulSet) {
			set.Status = appsv1.StatefulSetStatus{}
			set.Generation = 1
		},
		PrepareUpdate: func(set, old statefulSet) {
			set.Status = old.Status
			catalog.NextGeneration(set, old, apifield.Equal(set.Spec, old.Spec))
		},
		Validate:       validateStatefulSet,
		ValidateUpdate: validateStatefulSetUpdate,
		PrepareStatus:  func(set, old statefulSet) { set.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, set, old statefulSet) {
			status := set.Status
			workloadspec.ValidateReplicaCounts(c, status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				workloadspec.Count("updatedReplicas", status.UpdatedReplicas))
			current := workloadspec.Count("currentReplicas", status.CurrentReplicas)
			workloadspec.ValidateCounts(c, current)
			workloadspec.ValidatePartOf(c, workloadspec.Count("replicas", status.Replicas), current)
			workloadspec.ValidateNeverLower(c, "collisionCount", status.CollisionCount, old.Status.CollisionCount)
		},
		Columns: append([]columns.Column[statefulSet]{
			columns.Name[statefulSet](),
			columns.Text("Ready", "How many of the wanted pods are ready.", func(set statefulSet) string {
				return fmt.Sprintf("%d/%d", set.Status.ReadyReplicas, *set.Spec.Replicas)
			}),
			columns.Age[statefulSet](),
		}, columns.Containers(func(set statefulSet) []v1.Container { return set.Spec.Template.Spec.Containers })...),
	})
}

// VolumesWithClaims returns the volumes of a StatefulSet's pod: one for each claim template, and the template's own of other names.
func VolumesWithClaims(own []v1.Volume, templates []v1.PersistentVolumeClaim, claimName func(template string) string) []v1.Volume {
	var volumes []v1.Volume
	claimed := sets.New[string]()
	for _, template := range templates {
		if !claimed.Has(template.Name) {
			claimed.Insert(template.Name)
			source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(template.Name)}}
			volumes = append(volumes, v1.Volume{Name: template.Name, VolumeSource: source})
		}
	}
	return append(volumes, slices.DeleteFunc(slices.Clone(own), func(volume v1.Volume) bool { return claimed.Has(volume.Name) })...)
}

func defaultStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	apifield.Fill(&spec.Replicas, new(int32(1)))
	apifield.Fill(&spec.RevisionHistoryLimit, new(int32(10)))
	apifield.Fill(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		apifield.Fill(&strategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		apifield.Fill(&strategy.RollingUpdate.Partition, new(int32(0)))
	}
	apifield.Fill(&spec.PersistentVolumeClaimRetentionPolicy, &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	apifield.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	apifield.Fill(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	podspec.SetTemplateDefaults(&spec.Template.Spec)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		core.DefaultClaim(claim)
	}
}

func validateStatefulSet(c *apifield.Checker, set *appsv1.StatefulSet) {
	spec := &set.Spec
	at := field.NewPath("spec")
	// The containers may mount the claims. Those go last, so that an error has the index of the template's own volume.
	template := spec.Template
	volumes := VolumesWithClaims(template.Spec.Volumes, spec.VolumeClaimTemplates, func(string) string { return "claim" })
	claims := len(sets.New(apifield.Strings(spec.VolumeClaimTemplates, func(claim v1.PersistentVolumeClaim) string { return claim.Name })...))
	template.Spec.Volumes = slices.Concat(volumes[claims:], volumes[:claims])
	workloadspec.ValidateLongRunning(c, spec.Selector, &template, spec.MinReadySeconds)
	for i := range spec.VolumeClaimTemplates {
		c.Add(podspec.ValidateClaimSpec(at.Child("volumeClaimTemplates").Index(i).Child("spec"), &spec.VolumeClaimTemplates[i].Spec)...)
	}
	apifield.NonNegativeIfSet(c, at.Child("replicas"), spec.Replicas)
	if spec.Ordinals != nil {
		apifield.NonNegative(c, at.Child("ordinals", "start"), spec.Ordinals.Start)
	}
	c.Optional(at.Child("serviceName"), spec.ServiceName, validation.IsDNS1123Label)
	apifield.OneOf(c, at.Child("podManagementPolicy"), spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement)
	retention := spec.PersistentVolumeClaimRetentionPolicy
	policies := []appsv1.PersistentVolumeClaimRetentionPolicyType{appsv1.RetainPersistentVolumeClaimRetentionPolicyType, appsv1.DeletePersistentVolumeClaimRetentionPolicyType}
	apifield.OneOf(c, at.Child("persistentVolumeClaimRetentionPolicy", "whenDeleted"), retention.WhenDeleted, policies...)
	apifield.OneOf(c, at.Child("persistentVolumeClaimRetentionPolicy", "whenScaled"), retention.WhenScaled, policies...)

	at = at.Child("updateStrategy")
	strategy := spec.UpdateStrategy
	apifield.OneOf(c, at.Child("type"), strategy.Type, appsv1.RollingUpdateStatefulSetStrategyType, appsv1.OnDeleteStatefulSetStrategyType)
	if rolling := strategy.RollingUpdate; rolling != nil {
		at := at.Child("rollingUpdate")
		c.ForbidIf(strategy.Type == appsv1.OnDeleteStatefulSetStrategyType, at, "may not be set when type is OnDelete; set it to null")
		apifield.NonNegativeIfSet(c, at.Child("partition"), rolling.Partition)
		if bound := rolling.MaxUnavailable; bound != nil && workloadspec.ValidateIntOrPercent(c, at.Child("maxUnavailable"), bound, true) == 0 {
			apifield.Invalid(c, at.Child("maxUnavailable"), bound.String(), "may not be 0")
		}
	}
}

func validateStatefulSetUpdate(c *apifield.Checker, set, old *appsv1.StatefulSet) {
	at := field.NewPath("spec")
	apifield.Immutable(c, at.Child("selector"), set.Spec.Selector, old.Spec.Selector)
	apifield.Immutable(c, at.Child("serviceName"), set.Spec.ServiceName, old.Spec.ServiceName)
	apifield.Immutable(c, at.Child("podManagementPolicy"), set.Spec.PodManagementPolicy, old.Spec.PodManagementPolicy)
	c.ForbidIf(!apifield.Equal(set.Spec.VolumeClaimTemplates, old.Spec.VolumeClaimTemplates), at.Child("volumeClaimTemplates"),
		"is immutable; edit the claims themselves, or delete the StatefulSet with --cascade=orphan and create it again")
}
