package autoscalers

import (
	"fmt"
	"math"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// defaultTolerance is how far a metric may be from its target without a change.
	defaultTolerance = 0.1
	// slack keeps the error of a float from adding a replica, or from passing a tolerance.
	slack = 1e-9
)

// resourceMetric is the CPU or memory of whole pods, or of one container in each.
type resourceMetric struct {
	resource  v1.ResourceName
	container string
	target    v2.MetricTarget
	// reason is that of the condition, if the metric is unusable.
	reason string
}

func (m resourceMetric) String() string {
	if m.container != "" {
		return fmt.Sprintf("the %s of container %s", m.resource, m.container)
	}
	return "the pods' " + string(m.resource)
}

// load is the sum over some pods, in thousandths of a core or of a byte.
type load struct {
	pods            int
	used, requested float64
}

func (l load) plus(other load) load {
	return load{l.pods + other.pods, l.used + other.used, l.requested + other.requested}
}

// allowed is what the pods would use if they were on target.
func (m resourceMetric) allowed(pods load) float64 {
	if m.target.AverageValue != nil {
		return thousandths(*m.target.AverageValue) * float64(pods.pods)
	}
	return pods.requested * float64(*m.target.AverageUtilization) / 100
}

func thousandths(amount resource.Quantity) float64 { return amount.AsApproximateFloat64() * 1000 }

// replicas follows the algorithm that Kubernetes documents: pods of which too little is known can only make a change smaller.
func (m resourceMetric) replicas(in input) (int32, v2.MetricValueStatus, *unusable) {
	groups, failed := m.group(in)
	if failed != nil {
		return 0, v2.MetricValueStatus{}, failed
	}
	current := m.describe(groups.measured)
	first := groups.measured.used / m.allowed(groups.measured)
	counted := groups.measured.plus(groups.missing)
	if first > 1 {
		counted = counted.plus(groups.starting)
	} else {
		// A pod without a measurement may be the one that has all the work.
		counted.used += max(m.allowed(groups.missing), groups.missing.requested)
	}
	ratio := counted.used / m.allowed(counted)
	replicas := saturate(math.Ceil(ratio*float64(counted.pods) - slack))
	switch {
	case first > 1 && ratio > 1+tolerance(in.behavior.ScaleUp)+slack:
		return max(replicas, in.replicas), current, nil
	case first < 1 && ratio < 1-tolerance(in.behavior.ScaleDown)-slack:
		return min(replicas, in.replicas), current, nil
	}
	return in.replicas, current, nil
}

func tolerance(rules *v2.HPAScalingRules) float64 {
	if rules.Tolerance == nil {
		return defaultTolerance
	}
	return rules.Tolerance.AsApproximateFloat64()
}

func saturate(number float64) int32 { return int32(min(max(number, 0), math.MaxInt32)) }

func (m resourceMetric) describe(measured load) v2.MetricValueStatus {
	average := measured.used / float64(measured.pods)
	current := v2.MetricValueStatus{AverageValue: resource.NewMilliQuantity(int64(math.Ceil(average)), resource.DecimalSI)}
	if m.resource == v1.ResourceMemory {
		current.AverageValue = resource.NewQuantity(int64(average/1000)&^1023, resource.BinarySI)
	}
	if m.target.AverageUtilization != nil {
		current.AverageUtilization = new(saturate(100*measured.used/measured.requested + slack))
	}
	return current
}
