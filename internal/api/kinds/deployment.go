package kinds

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/podspec"
)

func deploymentKind() Kind {
	type deployment = *appsv1.Deployment
	return rules[deployment]{
		name:          apivalidation.NameIsDNSSubdomain,
		defaults:      defaultDeployment,
		prepareCreate: func(d deployment) { d.Status, d.Generation = appsv1.DeploymentStatus{}, 1 },
		prepareUpdate: func(d, old deployment) {
			d.Status = old.Status
			// Annotations count, as they are copied to the ReplicaSets.
			nextGeneration(d, old, same(d.Spec, old.Spec) && same(d.Annotations, old.Annotations))
		},
		check: (*checker).deployment,
		checkUpdate: func(c *checker, d, old deployment) {
			apifield.Immutable(c, field.NewPath("spec", "selector"), d.Spec.Selector, old.Spec.Selector)
		},
		prepareStatus: func(d, old deployment) { d.Spec, d.Labels = old.Spec, old.Labels },
		checkStatus: func(c *checker, d, old deployment) {
			status := d.Status
			c.replicaCounts(status.ObservedGeneration, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
				count{"updatedReplicas", status.UpdatedReplicas})
			c.counts(count{"unavailableReplicas", status.UnavailableReplicas}, count{"terminatingReplicas", ptr.Deref(status.TerminatingReplicas, 0)})
			c.neverLower("collisionCount", status.CollisionCount, old.Status.CollisionCount)
		},
		columns: append([]column[deployment]{
			nameColumn[deployment](),
			textColumn("Ready", "How many of the wanted pods are ready.", func(d deployment) string {
				return fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, *d.Spec.Replicas)
			}),
			countColumn("Up-to-date", "How many pods have the newest template.", func(d deployment) int32 { return d.Status.UpdatedReplicas }).declaredText(),
			countColumn("Available", "How many pods have been ready for long enough.", func(d deployment) int32 { return d.Status.AvailableReplicas }).declaredText(),
			ageColumn[deployment](),
		}, templateColumns(
			func(d deployment) []v1.Container { return d.Spec.Template.Spec.Containers },
			func(d deployment) string { return selectorText(d.Spec.Selector) })...),
	}.complete(Kind{
		Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), Name: "Deployment",
		ShortNames: []string{"deploy"}, Categories: []string{"all"}, Namespaced: true, UnconditionalUpdate: true,
		Scale: &Scale{
			Get: func(object Object) (wanted, current int32, selector string) {
				d := object.(deployment)
				return *d.Spec.Replicas, d.Status.Replicas, selectorText(d.Spec.Selector)
			},
			Set: func(object Object, wanted int32) { object.(deployment).Spec.Replicas = &wanted },
		},
	}, &appsv1.Deployment{}, &appsv1.DeploymentList{})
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

func (c *checker) deployment(deployment *appsv1.Deployment) {
	spec, at := &deployment.Spec, field.NewPath("spec")
	c.lastingPods(spec.Selector, &spec.Template, spec.MinReadySeconds)
	apifield.NonNegativeIfSet(c, at.Child("replicas"), spec.Replicas)
	apifield.NonNegativeIfSet(c, at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	deadline := *spec.ProgressDeadlineSeconds
	apifield.InvalidIf(c, deadline <= max(spec.MinReadySeconds, -1), at.Child("progressDeadlineSeconds"), deadline, "must be greater than minReadySeconds")

	at, rolling := at.Child("strategy"), spec.Strategy.RollingUpdate
	apifield.OneOf(c, at.Child("type"), spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType)
	switch at := at.Child("rollingUpdate"); spec.Strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		c.ForbidIf(rolling != nil, at, "may not be set when type is Recreate; set it to null")
	case appsv1.RollingUpdateDeploymentStrategyType:
		unavailable := c.countOrPercent(at.Child("maxUnavailable"), rolling.MaxUnavailable, true)
		surge := c.countOrPercent(at.Child("maxSurge"), rolling.MaxSurge, false)
		apifield.InvalidIf(c, unavailable == 0 && surge == 0, at.Child("maxUnavailable"), rolling.MaxUnavailable.String(), "may not be 0 when maxSurge is 0")
	}
}
