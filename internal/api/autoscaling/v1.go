package autoscaling

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
)

// fromV1 puts the target for CPU after the other metrics, as Kubernetes does.
func fromV1(in *autoscalingv1.HorizontalPodAutoscaler, out autoscaler) {
	carried := readAnnotations(in.Annotations)
	*out = v2.HorizontalPodAutoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: v2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: v2.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
			Behavior:       carried.behavior.toV2(),
		},
		Status: v2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
			Conditions:         carried.conditions,
		},
	}
	out.Annotations = carried.others
	for _, metric := range carried.metrics {
		out.Spec.Metrics = append(out.Spec.Metrics, metricFromV1(metric))
	}
	if utilization := in.Spec.TargetCPUUtilizationPercentage; utilization != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, cpuMetric(*utilization))
	}
	for _, status := range carried.statuses {
		out.Status.CurrentMetrics = append(out.Status.CurrentMetrics, statusFromV1(status))
	}
	if utilization := in.Status.CurrentCPUUtilizationPercentage; utilization != nil && len(carried.statuses) == 0 {
		out.Status.CurrentMetrics = []v2.MetricStatus{{
			Type:     v2.ResourceMetricSourceType,
			Resource: &v2.ResourceMetricStatus{Name: v1.ResourceCPU, Current: v2.MetricValueStatus{AverageUtilization: utilization}},
		}}
	}
}

func toV1(in autoscaler, out *autoscalingv1.HorizontalPodAutoscaler) {
	*out = autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
		},
	}
	carried := annotations{others: in.Annotations, conditions: in.Status.Conditions, behavior: behaviorFromV2(in.Spec.Behavior)}
	for _, metric := range in.Spec.Metrics {
		source := metric.Resource
		isCPU := source != nil && source.Name == v1.ResourceCPU && source.Target.AverageUtilization != nil
		if isCPU && out.Spec.TargetCPUUtilizationPercentage == nil {
			out.Spec.TargetCPUUtilizationPercentage = source.Target.AverageUtilization
		} else {
			carried.metrics = append(carried.metrics, metricToV1(metric))
		}
	}
	for _, status := range in.Status.CurrentMetrics {
		if source := status.Resource; source != nil && source.Name == v1.ResourceCPU && source.Current.AverageUtilization != nil {
			out.Status.CurrentCPUUtilizationPercentage = source.Current.AverageUtilization
		}
		carried.statuses = append(carried.statuses, statusToV1(status))
	}
	out.Annotations = carried.write()
}
