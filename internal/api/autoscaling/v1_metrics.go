package autoscaling

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// targetFromV1 tells the type from the values, as v1 has no field for it.
func targetFromV1(value, averageValue *resource.Quantity, utilization *int32) v2.MetricTarget {
	target := v2.MetricTarget{Type: v2.ValueMetricType, Value: value, AverageValue: averageValue, AverageUtilization: utilization}
	if utilization != nil {
		target.Type = v2.UtilizationMetricType
	} else if averageValue != nil {
		target.Type = v2.AverageValueMetricType
	}
	return target
}

// orZero and unlessZero are for the quantities that v1 requires and v2 does not.
func orZero(value *resource.Quantity) resource.Quantity { return ptr.Deref(value, resource.Quantity{}) }

func unlessZero(value resource.Quantity) *resource.Quantity {
	if value.IsZero() {
		return nil
	}
	return &value
}

func metricFromV1(in autoscalingv1.MetricSpec) v2.MetricSpec {
	out := v2.MetricSpec{Type: v2.MetricSourceType(in.Type)}
	if s := in.Resource; s != nil {
		out.Resource = &v2.ResourceMetricSource{Name: s.Name, Target: targetFromV1(nil, s.TargetAverageValue, s.TargetAverageUtilization)}
	}
	if s := in.ContainerResource; s != nil {
		out.ContainerResource = &v2.ContainerResourceMetricSource{Name: s.Name, Container: s.Container, Target: targetFromV1(nil, s.TargetAverageValue, s.TargetAverageUtilization)}
	}
	if s := in.Pods; s != nil {
		out.Pods = &v2.PodsMetricSource{Metric: v2.MetricIdentifier{Name: s.MetricName, Selector: s.Selector}, Target: targetFromV1(nil, &s.TargetAverageValue, nil)}
	}
	if s := in.Object; s != nil {
		out.Object = &v2.ObjectMetricSource{
			DescribedObject: v2.CrossVersionObjectReference(s.Target),
			Metric:          v2.MetricIdentifier{Name: s.MetricName, Selector: s.Selector},
			Target:          targetFromV1(unlessZero(s.TargetValue), s.AverageValue, nil),
		}
	}
	if s := in.External; s != nil {
		out.External = &v2.ExternalMetricSource{Metric: v2.MetricIdentifier{Name: s.MetricName, Selector: s.MetricSelector}, Target: targetFromV1(s.TargetValue, s.TargetAverageValue, nil)}
	}
	return out
}

func metricToV1(in v2.MetricSpec) autoscalingv1.MetricSpec {
	out := autoscalingv1.MetricSpec{Type: autoscalingv1.MetricSourceType(in.Type)}
	if s := in.Resource; s != nil {
		out.Resource = &autoscalingv1.ResourceMetricSource{Name: s.Name, TargetAverageUtilization: s.Target.AverageUtilization, TargetAverageValue: s.Target.AverageValue}
	}
	if s := in.ContainerResource; s != nil {
		out.ContainerResource = &autoscalingv1.ContainerResourceMetricSource{
			Name: s.Name, Container: s.Container, TargetAverageUtilization: s.Target.AverageUtilization, TargetAverageValue: s.Target.AverageValue,
		}
	}
	if s := in.Pods; s != nil {
		out.Pods = &autoscalingv1.PodsMetricSource{MetricName: s.Metric.Name, Selector: s.Metric.Selector, TargetAverageValue: orZero(s.Target.AverageValue)}
	}
	if s := in.Object; s != nil {
		out.Object = &autoscalingv1.ObjectMetricSource{
			Target:     autoscalingv1.CrossVersionObjectReference(s.DescribedObject),
			MetricName: s.Metric.Name, Selector: s.Metric.Selector, TargetValue: orZero(s.Target.Value), AverageValue: s.Target.AverageValue,
		}
	}
	if s := in.External; s != nil {
		out.External = &autoscalingv1.ExternalMetricSource{MetricName: s.Metric.Name, MetricSelector: s.Metric.Selector, TargetValue: s.Target.Value, TargetAverageValue: s.Target.AverageValue}
	}
	return out
}

func statusFromV1(in autoscalingv1.MetricStatus) v2.MetricStatus {
	out := v2.MetricStatus{Type: v2.MetricSourceType(in.Type)}
	if s := in.Resource; s != nil {
		out.Resource = &v2.ResourceMetricStatus{Name: s.Name, Current: v2.MetricValueStatus{AverageValue: &s.CurrentAverageValue, AverageUtilization: s.CurrentAverageUtilization}}
	}
	if s := in.ContainerResource; s != nil {
		out.ContainerResource = &v2.ContainerResourceMetricStatus{
			Name: s.Name, Container: s.Container, Current: v2.MetricValueStatus{AverageValue: &s.CurrentAverageValue, AverageUtilization: s.CurrentAverageUtilization},
		}
	}
	if s := in.Pods; s != nil {
		out.Pods = &v2.PodsMetricStatus{Metric: v2.MetricIdentifier{Name: s.MetricName, Selector: s.Selector}, Current: v2.MetricValueStatus{AverageValue: &s.CurrentAverageValue}}
	}
	if s := in.Object; s != nil {
		out.Object = &v2.ObjectMetricStatus{
			DescribedObject: v2.CrossVersionObjectReference(s.Target),
			Metric:          v2.MetricIdentifier{Name: s.MetricName, Selector: s.Selector},
			Current:         v2.MetricValueStatus{Value: &s.CurrentValue, AverageValue: s.AverageValue},
		}
	}
	if s := in.External; s != nil {
		out.External = &v2.ExternalMetricStatus{
			Metric:  v2.MetricIdentifier{Name: s.MetricName, Selector: s.MetricSelector},
			Current: v2.MetricValueStatus{Value: &s.CurrentValue, AverageValue: s.CurrentAverageValue},
		}
	}
	return out
}

func statusToV1(in v2.MetricStatus) autoscalingv1.MetricStatus {
	out := autoscalingv1.MetricStatus{Type: autoscalingv1.MetricSourceType(in.Type)}
	if s := in.Resource; s != nil {
		out.Resource = &autoscalingv1.ResourceMetricStatus{Name: s.Name, CurrentAverageUtilization: s.Current.AverageUtilization, CurrentAverageValue: orZero(s.Current.AverageValue)}
	}
	if s := in.ContainerResource; s != nil {
		out.ContainerResource = &autoscalingv1.ContainerResourceMetricStatus{
			Name: s.Name, Container: s.Container, CurrentAverageUtilization: s.Current.AverageUtilization, CurrentAverageValue: orZero(s.Current.AverageValue),
		}
	}
	if s := in.Pods; s != nil {
		out.Pods = &autoscalingv1.PodsMetricStatus{MetricName: s.Metric.Name, Selector: s.Metric.Selector, CurrentAverageValue: orZero(s.Current.AverageValue)}
	}
	if s := in.Object; s != nil {
		out.Object = &autoscalingv1.ObjectMetricStatus{
			Target:     autoscalingv1.CrossVersionObjectReference(s.DescribedObject),
			MetricName: s.Metric.Name, Selector: s.Metric.Selector, CurrentValue: orZero(s.Current.Value), AverageValue: s.Current.AverageValue,
		}
	}
	if s := in.External; s != nil {
		out.External = &autoscalingv1.ExternalMetricStatus{
			MetricName: s.Metric.Name, MetricSelector: s.Metric.Selector, CurrentValue: orZero(s.Current.Value), CurrentAverageValue: s.Current.AverageValue,
		}
	}
	return out
}
