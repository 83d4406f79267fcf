package autoscaling

import (
	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// MaxWindowSeconds and MaxPeriodSeconds bound how far an autoscaler looks back.
const MaxWindowSeconds, MaxPeriodSeconds = 3600, 1800

func validate(c *apifield.Checker, a autoscaler) {
	validateAnnotations(c, a)
	spec, at := &a.Spec, field.NewPath("spec")
	apifield.InvalidIf(c, *spec.MinReplicas < 1, at.Child("minReplicas"), *spec.MinReplicas, "must be at least 1")
	c.ForbidIf(*spec.MinReplicas == 0 && !outlastsPods(spec.Metrics), at.Child("metrics"), "without pods there is no CPU or memory to measure")
	apifield.InvalidIf(c, spec.MaxReplicas < max(*spec.MinReplicas, 1), at.Child("maxReplicas"), spec.MaxReplicas, "must be at least 1, and at least minReplicas")
	target := spec.ScaleTargetRef
	validateReference(c, at.Child("scaleTargetRef"), target, target.Kind != "ReplicationController")
	for i, metric := range spec.Metrics {
		validateMetric(c, at.Child("metrics").Index(i), metric)
	}
	if spec.Behavior != nil {
		validateRules(c, at.Child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		validateRules(c, at.Child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func outlastsPods(metrics []v2.MetricSpec) (found bool) {
	for _, metric := range metrics {
		found = found || metric.Type == v2.ObjectMetricSourceType || metric.Type == v2.ExternalMetricSourceType
	}
	return found
}

func validateReference(c *apifield.Checker, at *field.Path, reference v2.CrossVersionObjectReference, needsGroup bool) {
	c.Named(at.Child("kind"), reference.Kind, content.IsPathSegmentName)
	c.Named(at.Child("name"), reference.Name, content.IsPathSegmentName)
	version, err := schema.ParseGroupVersion(reference.APIVersion)
	apifield.InvalidIf(c, err != nil || needsGroup && version.Group == "", at.Child("apiVersion"), reference.APIVersion, "must be GROUP/VERSION, such as apps/v1")
}

// validateMetric checks the contents of only the first source, if there are several.
func validateMetric(c *apifield.Checker, at *field.Path, metric v2.MetricSpec) {
	sources := []struct {
		kind     v2.MetricSourceType
		field    string
		present  bool
		validate func(at *field.Path)
	}{
		{v2.ObjectMetricSourceType, "object", metric.Object != nil, func(at *field.Path) { validateObject(c, at, metric.Object) }},
		{v2.ExternalMetricSourceType, "external", metric.External != nil, func(at *field.Path) { validateExternal(c, at, metric.External) }},
		{v2.PodsMetricSourceType, "pods", metric.Pods != nil, func(at *field.Path) { validatePods(c, at, metric.Pods) }},
		{v2.ResourceMetricSourceType, "resource", metric.Resource != nil, func(at *field.Path) { validateResource(c, at, metric.Resource.Name, metric.Resource.Target) }},
		{v2.ContainerResourceMetricSourceType, "containerResource", metric.ContainerResource != nil, func(at *field.Path) { validateContainer(c, at, metric.ContainerResource) }},
	}
	var kinds []v2.MetricSourceType
	var others []string
	present := 0
	for _, source := range sources {
		kinds = append(kinds, source.kind)
		c.RequireIf(source.kind == metric.Type && !source.present, at.Child(source.field), "the metric's type needs it")
		if !source.present {
			continue
		}
		present++
		if present == 1 {
			source.validate(at.Child(source.field))
		}
		if source.kind != metric.Type {
			others = append(others, source.field)
		}
	}
	apifield.OneOf(c, at.Child("type"), metric.Type, kinds...)
	for _, other := range others {
		c.ForbidIf(present > 1, at.Child(other), "a metric has only the source that its type names")
	}
}

func validateObject(c *apifield.Checker, at *field.Path, source *v2.ObjectMetricSource) {
	validateReference(c, at.Child("describedObject"), source.DescribedObject, false)
	validateNamedMetric(c, at, source.Metric, source.Target)
}

func validateExternal(c *apifield.Checker, at *field.Path, source *v2.ExternalMetricSource) {
	validateNamedMetric(c, at, source.Metric, source.Target)
	c.ForbidIf(source.Target.Value != nil && source.Target.AverageValue != nil, at.Child("target", "value"), "may not be set with averageValue")
}

func validatePods(c *apifield.Checker, at *field.Path, source *v2.PodsMetricSource) {
	validateNamedMetric(c, at, source.Metric, source.Target)
	c.RequireIf(source.Target.Value != nil && source.Target.AverageValue == nil, at.Child("target", "averageValue"), "a metric of pods has no single value")
}

func validateNamedMetric(c *apifield.Checker, at *field.Path, metric v2.MetricIdentifier, target v2.MetricTarget) {
	c.Named(at.Child("metric", "name"), metric.Name, content.IsPathSegmentName)
	validateTarget(c, at.Child("target"), target)
	c.RequireIf(target.Value == nil && target.AverageValue == nil, at.Child("target", "averageValue"), "")
}

func validateContainer(c *apifield.Checker, at *field.Path, source *v2.ContainerResourceMetricSource) {
	validateResource(c, at, source.Name, source.Target)
	c.Optional(at.Child("name"), string(source.Name), validation.IsQualifiedName)
	c.Named(at.Child("container"), source.Container, validation.IsDNS1123Label)
}

func validateResource(c *apifield.Checker, at *field.Path, name v1.ResourceName, target v2.MetricTarget) {
	c.Require(at.Child("name"), string(name))
	at = at.Child("target")
	validateTarget(c, at, target)
	c.RequireIf(target.AverageUtilization == nil && target.AverageValue == nil, at.Child("averageUtilization"), "set it, or averageValue")
	c.ForbidIf(target.AverageUtilization != nil && target.AverageValue != nil, at.Child("averageValue"), "may not be set with averageUtilization")
}

func validateTarget(c *apifield.Checker, at *field.Path, target v2.MetricTarget) {
	apifield.OneOf(c, at.Child("type"), target.Type, v2.UtilizationMetricType, v2.ValueMetricType, v2.AverageValueMetricType)
	validateSign(c, at.Child("value"), target.Value, 1, "must be positive")
	validateSign(c, at.Child("averageValue"), target.AverageValue, 1, "must be positive")
	if utilization := target.AverageUtilization; utilization != nil {
		apifield.InvalidIf(c, *utilization < 1, at.Child("averageUtilization"), *utilization, "must be positive")
	}
}

func validateSign(c *apifield.Checker, at *field.Path, value *resource.Quantity, least int, rule string) {
	if value != nil && value.Sign() < least {
		apifield.Invalid(c, at, value.String(), rule)
	}
}

func validateRules(c *apifield.Checker, at *field.Path, rules *v2.HPAScalingRules) {
	if window := rules.StabilizationWindowSeconds; window != nil {
		apifield.Invalid(c, at.Child("stabilizationWindowSeconds"), *window, validation.IsInRange(int(*window), 0, MaxWindowSeconds)...)
	}
	apifield.OneOfIfSet(c, at.Child("selectPolicy"), rules.SelectPolicy, v2.MaxChangePolicySelect, v2.MinChangePolicySelect, v2.DisabledPolicySelect)
	validateSign(c, at.Child("tolerance"), rules.Tolerance, 0, "must not be negative")
	c.RequireIf(len(rules.Policies) == 0, at.Child("policies"), "list at least one, or leave the field out")
	for i, policy := range rules.Policies {
		at := at.Child("policies").Index(i)
		apifield.OneOf(c, at.Child("type"), policy.Type, v2.PodsScalingPolicy, v2.PercentScalingPolicy)
		apifield.InvalidIf(c, policy.Value < 1, at.Child("value"), policy.Value, "must be positive")
		apifield.Invalid(c, at.Child("periodSeconds"), policy.PeriodSeconds, validation.IsInRange(int(policy.PeriodSeconds), 1, MaxPeriodSeconds)...)
	}
}
