package httpapi

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
)

// podsTimeout is well within a scrape's own, as the other gauges must show a runtime that does not answer.
const podsTimeout = 2 * time.Second

// gauges reads its values at each scrape, so that an idle agent spends nothing on them.
type gauges struct {
	endpoint                                              Endpoint
	pods, restarts, healthy, pressure, sourceUp, badFiles *prometheus.Desc
}

func newGauges(endpoint Endpoint) gauges {
	return gauges{
		endpoint: endpoint,
		pods:     prometheus.NewDesc("berth_pods", "Pods on the node.", []string{"phase"}, nil),
		restarts: prometheus.NewDesc("berth_container_restarts", "Restarts of the containers of the present pods.", nil, nil),
		healthy:  prometheus.NewDesc("berth_healthy", "Whether a part of the node works.", []string{"part"}, nil),
		pressure: prometheus.NewDesc("berth_node_pressure", "Whether the node is short of a resource.", []string{"condition"}, nil),
		sourceUp: prometheus.NewDesc("berth_source_up", "Whether a source could be read at its last check.", []string{"source"}, nil),
		badFiles: prometheus.NewDesc("berth_source_file_errors", "Files of a source that cannot be used.", []string{"source"}, nil),
	}
}

func (g gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{g.pods, g.restarts, g.healthy, g.pressure, g.sourceUp, g.badFiles} {
		descriptions <- description
	}
}

func (g gauges) Collect(samples chan<- prometheus.Metric) {
	send := func(description *prometheus.Desc, value int, labels ...string) {
		samples <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), podsTimeout)
	defer cancel()
	if g.endpoint.AwaitPods(ctx) == nil {
		g.collectPods(send)
	}
	for _, check := range g.endpoint.Store.Checks() {
		send(g.healthy, oneIf(check.Healthy), check.Name)
	}
	for _, condition := range g.endpoint.Store.PressureConditions() {
		send(g.pressure, oneIf(condition.Status == v1.ConditionTrue), string(condition.Type))
	}
	for _, source := range g.endpoint.Sources() {
		bad := 0
		for _, file := range source.Files {
			bad += oneIf(file.State == desired.Failing)
		}
		send(g.sourceUp, oneIf(source.State == desired.OK), source.Name)
		send(g.badFiles, bad, source.Name)
	}
}

func (g gauges) collectPods(send func(*prometheus.Desc, int, ...string)) {
	phases := map[v1.PodPhase]int{v1.PodPending: 0, v1.PodRunning: 0, v1.PodSucceeded: 0, v1.PodFailed: 0}
	restarts := 0
	for _, pod := range g.endpoint.Store.Pods() {
		phases[pod.Status.Phase]++
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			restarts += int(container.RestartCount)
		}
	}
	for phase, count := range phases {
		send(g.pods, count, string(phase))
	}
	send(g.restarts, restarts)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
