package autoscaling

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

// Kind is the name of the group's one kind.
const Kind = "HorizontalPodAutoscaler"

const (
	defaultCPUUtilization = 80
	defaultPeriodSeconds  = 15
)

type autoscaler = *v2.HorizontalPodAutoscaler

// HorizontalPodAutoscalers returns the catalogue entry.
func HorizontalPodAutoscalers() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"),
		OtherVersions: []catalog.Version{
			catalog.DefineVersion(autoscalingv1.SchemeGroupVersion, &autoscalingv1.HorizontalPodAutoscaler{}, &autoscalingv1.HorizontalPodAutoscalerList{}, fromV1, toV1),
		},
		Kind:                Kind,
		ShortNames:          []string{"hpa"},
		Categories:          []string{"all"},
		Namespaced:          true,
		UnconditionalUpdate: true,
	}, &v2.HorizontalPodAutoscaler{}, &v2.HorizontalPodAutoscalerList{}, catalog.Rules[autoscaler]{
		Default:       setDefaults,
		PrepareCreate: func(a autoscaler) { a.Status = v2.HorizontalPodAutoscalerStatus{} },
		PrepareUpdate: func(a, old autoscaler) { a.Status = old.Status },
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Validate:      validate,
		PrepareStatus: func(a, old autoscaler) { a.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, a, _ autoscaler) {
			validateAnnotations(c, a)
			apifield.NonNegative(c, field.NewPath("status", "currentReplicas"), a.Status.CurrentReplicas)
			apifield.NonNegative(c, field.NewPath("status", "desiredReplicas"), a.Status.DesiredReplicas)
		},
		Columns: autoscalerColumns(),
	})
}

func setDefaults(a autoscaler) {
	// A client may have copied them from a v1 object.
	a.Annotations = readAnnotations(a.Annotations).others
	apifield.Fill(&a.Spec.MinReplicas, new(int32(1)))
	if len(a.Spec.Metrics) == 0 {
		a.Spec.Metrics = []v2.MetricSpec{cpuMetric(defaultCPUUtilization)}
	}
	if a.Spec.Behavior != nil {
		a.Spec.Behavior = BehaviorOf(a)
	}
}

func cpuMetric(utilization int32) v2.MetricSpec {
	return v2.MetricSpec{Type: v2.ResourceMetricSourceType, Resource: &v2.ResourceMetricSource{
		Name:   v1.ResourceCPU,
		Target: v2.MetricTarget{Type: v2.UtilizationMetricType, AverageUtilization: &utilization},
	}}
}

// BehaviorOf returns a copy of an autoscaler's behavior, with the API's defaults. The window for scaling down has none.
func BehaviorOf(a *v2.HorizontalPodAutoscaler) *v2.HorizontalPodAutoscalerBehavior {
	behavior := a.Spec.Behavior.DeepCopy()
	apifield.Fill(&behavior, &v2.HorizontalPodAutoscalerBehavior{})
	everyPod := v2.HPAScalingPolicy{Type: v2.PercentScalingPolicy, Value: 100, PeriodSeconds: defaultPeriodSeconds}
	fillRules(&behavior.ScaleUp, v2.HPAScalingPolicy{Type: v2.PodsScalingPolicy, Value: 4, PeriodSeconds: defaultPeriodSeconds}, everyPod)
	fillRules(&behavior.ScaleDown, everyPod)
	apifield.Fill(&behavior.ScaleUp.StabilizationWindowSeconds, new(int32(0)))
	return behavior
}

func fillRules(rules **v2.HPAScalingRules, policies ...v2.HPAScalingPolicy) {
	apifield.Fill(rules, &v2.HPAScalingRules{})
	apifield.Fill(&(*rules).SelectPolicy, new(v2.MaxChangePolicySelect))
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}
