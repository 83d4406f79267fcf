// Package metrics holds the agent's Prometheus counters.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics counts what the agent does. What it sees is read at each scrape, by the status package.
type Metrics struct {
	Registry *prometheus.Registry
	// PodStart is the time from accepting a pod to all its containers running.
	PodStart prometheus.Histogram
	// Steps counts finished steps by step and result.
	Steps *prometheus.CounterVec
	// StepSeconds is their duration by step.
	StepSeconds *prometheus.HistogramVec
	// Probes are served apart from the Registry.
	Probes Probes
}

// New registers the metrics in a registry of their own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	buckets := prometheus.ExponentialBuckets(0.005, 2.5, 12)
	return &Metrics{
		Registry: registry,
		PodStart: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "berth_pod_start_duration_seconds",
			Help:    "Time from accepting a pod until it runs.",
			Buckets: buckets,
		}),
		Steps: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "berth_steps_total", Help: "Finished steps of starting and stopping pods.",
		}, []string{"step", "result"}),
		StepSeconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "berth_step_duration_seconds",
			Help:    "Duration of the steps of starting and stopping pods.",
			Buckets: buckets,
		}, []string{"step"}),
	}
}
