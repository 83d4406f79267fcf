package apps

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
)

// Deployments returns the catalogue entry.
func Deployments() catalog.Resource {
	type deployment = *appsv1.Deployment
	return catalog.Define(catalog.Resource{
		GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("deployments"),
		Kind:                 "Deployment",
		ShortNames:           []string{"deploy"},
		Categories:           []string{"all"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		Scale: &catalog.Scale{
			Get: func(object catalog.Object) (desired, current int32, selector string) {
				d := object.(deployment)
				return *d.Spec.Replicas, d.Status.Replicas, columns.Selector(d.Spec.Selector)
			},
			Set: func(object catalog.Object, desired int32) { object.(deployment).Spec.Replicas = &desired },
		},
	}, &appsv1.Deployment{}, &appsv1.DeploymentList{}, catalog.Rules[deployment]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      defaultDeployment,
		PrepareCreate: func(d deployment) {
			d.Status = appsv1.DeploymentStatus{}
			d.Generation = 1
		},
		PrepareUpdate: func(d, old deployment) {
			d.Status = old.Status
			// Annotations count, as they are copied to the ReplicaSets.
			catalog.NextGeneration(d, old, apifield.Equal(d.Spec, old.Spec) && apifield.Equal(d.Annotations, old.Annotations))
		},
		Validate: validateDeployment,
		ValidateUpdate: func(c *apifield.Checker, d, old deployment) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), d.Spec.Selector, old.Spec.Selector)
		},
		PrepareStatus: func(d, old deployment) {
			d.Spec = old.Spec
			d.Labels = old.Labels
		},
		ValidateStatus: func(c *apifield.Checker, d, old deployment) {
			status := d.Status
			workloadspec.ValidateReplicaCounts(c, status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				workloadspec.Count("updatedReplicas", status.UpdatedReplicas))
			workloadspec.ValidateCounts(c, workloadspec.Count("unavailableReplicas", status.UnavailableReplicas), workloadspec.Count("terminatingReplicas", ptr.Deref(status.TerminatingReplicas, 0)))
			workloadspec.ValidateNeverLower(c, "collisionCount", status.CollisionCount, old.Status.CollisionCount)
		},
		Columns: append([]columns.Column[deployment]{
			columns.Name[deployment](),
			columns.Text("Ready", "How many of the wanted pods are ready.", func(d deployment) string {
				return fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, *d.Spec.Replicas)
			}),
			columns.Count("Up-to-date", "How many pods have the newest template.", func(d deployment) int32 { return d.Status.UpdatedReplicas }).DeclaredString(),
			columns.Count("Available", "How many pods have been ready for long enough.", func(d deployment) int32 { return d.Status.AvailableReplicas }).DeclaredString(),
			columns.Age[deployment](),
		}, columns.Template(
			func(d deployment) []v1.Container { return d.Spec.Template.Spec.Containers },
			func(d deployment) string { return columns.Selector(d.Spec.Selector) })...),
	})
}

func defaultDeployment(deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	apifield.Fill(&spec.Replicas, new(int32(1)))
	apifield.Fill(&spec.RevisionHistoryLimit, new(int32(10)))
	apifield.Fill(&spec.ProgressDeadlineSeconds, new(int32(600)))
	apifield.Fill(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		apifield.Fill(&spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
		apifield.Fill(&spec.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromString("25%")))
		apifield.Fill(&spec.Strategy.RollingUpdate.MaxSurge, new(intstr.FromString("25%")))
	}
	podspec.SetTemplateDefaults(&spec.Template.Spec)
}

func validateDeployment(c *apifield.Checker, deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	at := field.NewPath("spec")
	workloadspec.ValidateLongRunning(c, spec.Selector, &spec.Template, spec.MinReadySeconds)
	apifield.NonNegativeIfSet(c, at.Child("replicas"), spec.Replicas)
	apifield.NonNegativeIfSet(c, at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	deadline := *spec.ProgressDeadlineSeconds
	apifield.InvalidIf(c, deadline <= max(spec.MinReadySeconds, -1), at.Child("progressDeadlineSeconds"), deadline, "must be greater than minReadySeconds")

	at = at.Child("strategy")
	rolling := spec.Strategy.RollingUpdate
	apifield.OneOf(c, at.Child("type"), spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)
	switch at := at.Child("rollingUpdate"); spec.Strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		c.ForbidIf(rolling != nil, at, "may not be set when type is Recreate; set it to null")
	case appsv1.RollingUpdateDeploymentStrategyType:
		unavailable := workloadspec.ValidateIntOrPercent(c, at.Child("maxUnavailable"), rolling.MaxUnavailable, true)
		surge := workloadspec.ValidateIntOrPercent(c, at.Child("maxSurge"), rolling.MaxSurge, false)
		apifield.InvalidIf(c, unavailable == 0 && surge == 0, at.Child("maxUnavailable"), rolling.MaxUnavailable.String(), "may not be 0 when maxSurge is 0")
	}
}
