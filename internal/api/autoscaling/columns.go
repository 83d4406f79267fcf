package autoscaling

import (
	"fmt"
	"strings"

	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"berth/internal/api/columns"
)

const unknown = "<unknown>"

func autoscalerColumns() []columns.Column[autoscaler] {
	return []columns.Column[autoscaler]{
		columns.Name[autoscaler](),
		columns.Text("Reference", "What is scaled.", func(a autoscaler) string { return a.Spec.ScaleTargetRef.Kind + "/" + a.Spec.ScaleTargetRef.Name }),
		columns.Text("Targets", "Each metric, and what it should be.", Targets),
		columns.Text("MinPods", "The fewest replicas.", func(a autoscaler) string { return fmt.Sprint(ptr.Deref(a.Spec.MinReplicas, 1)) }),
		columns.Count("MaxPods", "The most replicas.", func(a autoscaler) int32 { return a.Spec.MaxReplicas }).DeclaredString(),
		columns.Count("Replicas", "The replicas at the last check.", func(a autoscaler) int32 { return a.Status.CurrentReplicas }).DeclaredString(),
		columns.Age[autoscaler](),
	}
}

// Targets has the first metrics as CURRENT/TARGET.
func Targets(a *v2.HorizontalPodAutoscaler) string {
	const shown = 2
	var texts []string
	for i, metric := range a.Spec.Metrics[:min(len(a.Spec.Metrics), shown)] {
		var status v2.MetricStatus
		if i < len(a.Status.CurrentMetrics) {
			status = a.Status.CurrentMetrics[i]
		}
		texts = append(texts, describeMetric(metric, status))
	}
	if more := len(a.Spec.Metrics) - shown; more > 0 {
		return fmt.Sprintf("%s + %d more...", strings.Join(texts, ", "), more)
	}
	return strings.Join(texts, ", ")
}

func describeMetric(metric v2.MetricSpec, status v2.MetricStatus) string {
	switch {
	case metric.Resource != nil:
		return string(metric.Resource.Name) + ": " + describeAverage(ptr.Deref(status.Resource, v2.ResourceMetricStatus{}).Current, metric.Resource.Target)
	case metric.ContainerResource != nil:
		current := ptr.Deref(status.ContainerResource, v2.ContainerResourceMetricStatus{}).Current
		return string(metric.ContainerResource.Name) + ": " + describeAverage(current, metric.ContainerResource.Target)
	case metric.Pods != nil:
		return describeAverage(ptr.Deref(status.Pods, v2.PodsMetricStatus{}).Current, metric.Pods.Target)
	case metric.Object != nil:
		return describeValue(ptr.Deref(status.Object, v2.ObjectMetricStatus{}).Current, metric.Object.Target)
	case metric.External != nil:
		return describeValue(ptr.Deref(status.External, v2.ExternalMetricStatus{}).Current, metric.External.Target)
	}
	return "<unknown type>"
}

func describeAverage(current v2.MetricValueStatus, target v2.MetricTarget) string {
	if target.AverageValue != nil {
		return describeQuantity(current.AverageValue) + "/" + describeQuantity(target.AverageValue)
	}
	return describePercent(current.AverageUtilization) + "/" + describePercent(target.AverageUtilization)
}

func describeValue(current v2.MetricValueStatus, target v2.MetricTarget) string {
	if target.AverageValue != nil {
		return describeAverage(current, target) + " (avg)"
	}
	return describeQuantity(current.Value) + "/" + describeQuantity(target.Value)
}

func describeQuantity(value *resource.Quantity) string {
	if value == nil {
		return unknown
	}
	// String writes to its quantity, which a cache may share.
	return new(value.DeepCopy()).String()
}

func describePercent(value *int32) string {
	if value == nil {
		return unknown
	}
	return fmt.Sprint(*value, "%")
}
