package autoscalers

import (
	"fmt"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
)

// proposal is the replicas that would bring a metric to its target.
type proposal struct {
	replicas int32
	// metric is its name for people, and cause why it asks for a change.
	metric, cause string
}

// unusable says why a metric makes no proposal.
type unusable struct{ reason, message string }

// propose takes the highest of the metrics' proposals. While one metric is unusable, the others can only add replicas.
func propose(in input, status *status) (highest proposal, usable bool) {
	var problem *unusable
	for _, metric := range in.autoscaler.Spec.Metrics {
		proposed, current, failed := proposeFor(in, metric)
		status.CurrentMetrics = append(status.CurrentMetrics, current)
		switch {
		case failed == nil && (!usable || proposed.replicas > highest.replicas):
			highest, usable = proposed, true
		case failed != nil && (problem == nil || problem.reason == ReasonAwaitingMetrics):
			problem = failed
		}
	}
	if problem != nil && (!usable || highest.replicas < in.replicas) {
		status.set(v2.ScalingActive, false, problem.reason, problem.message)
		return proposal{}, false
	}
	message := "the replicas follow " + highest.metric
	if problem != nil {
		message += ", but cannot fall: " + problem.message
	}
	status.set(v2.ScalingActive, true, "ValidMetricFound", message)
	return highest, true
}

// proposeFor gives an empty status for an unusable metric, as kubectl pairs metrics and statuses by their place.
func proposeFor(in input, metric v2.MetricSpec) (proposal, v2.MetricStatus, *unusable) {
	reason := "FailedGet" + string(metric.Type) + "Metric"
	var wanted resourceMetric
	switch metric.Type {
	case v2.ResourceMetricSourceType:
		wanted = resourceMetric{resource: metric.Resource.Name, target: metric.Resource.Target, reason: reason}
	case v2.ContainerResourceMetricSourceType:
		source := metric.ContainerResource
		wanted = resourceMetric{resource: source.Name, container: source.Container, target: source.Target, reason: reason}
	default:
		return proposal{}, v2.MetricStatus{}, &unusable{reason, fmt.Sprintf("Berth has no metrics of the type %s; use Resource or ContainerResource", metric.Type)}
	}
	if wanted.resource != v1.ResourceCPU && wanted.resource != v1.ResourceMemory {
		return proposal{}, v2.MetricStatus{}, &unusable{reason, fmt.Sprintf("Berth does not measure %s; use cpu or memory", wanted.resource)}
	}
	replicas, current, failed := wanted.replicas(in)
	if failed != nil {
		return proposal{}, v2.MetricStatus{}, failed
	}
	proposed := proposal{replicas: replicas, metric: wanted.String(), cause: "all metrics are below their targets"}
	if replicas > in.replicas {
		proposed.cause = wanted.String() + " is above its target"
	}
	status := v2.MetricStatus{Type: metric.Type}
	if wanted.container == "" {
		status.Resource = &v2.ResourceMetricStatus{Name: wanted.resource, Current: current}
	} else {
		status.ContainerResource = &v2.ContainerResourceMetricStatus{Name: wanted.resource, Container: wanted.container, Current: current}
	}
	return proposed, status, nil
}
