package stats

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/metrics"
)

// Probes is the answer of /metrics/probes.
func (c *Collector) Probes(ctx context.Context) (*Series, error) {
	if err := c.options.AwaitPods(ctx); err != nil {
		return nil, err
	}
	series := newSeries(time.Time{})
	bounds := metrics.ProbeBuckets()
	// The durations have no label for the UID, so of two pods with one name only the newer has them.
	timed := sets.New[labels]()
	for _, pod := range slices.Backward(c.options.Store.Pods()) {
		probes := c.options.Probes.Of(pod.UID)
		for _, probe := range slices.SortedFunc(maps.Keys(probes), compareProbes) {
			counts := probes[probe]
			of := labels("").with("container", probe.Container).with("namespace", pod.Namespace).with("pod", c.nameOf(pod)).
				with("probe_type", strings.ToUpper(probe.Kind[:1])+probe.Kind[1:])
			add := func(result metrics.ProbeResult, tries uint64) {
				series.counter("prober_probe_total", "Tries of a probe.", of.with("pod_uid", string(pod.UID)).with("result", string(result)), float64(tries))
			}
			add(metrics.ProbeSuccessful, counts.Successful)
			add(metrics.ProbeFailed, counts.Failed)
			add(metrics.ProbeUnknown, counts.Unknown)
			if !timed.Has(of) {
				timed.Insert(of)
				series.histogram("prober_probe_duration_seconds", "Duration of a probe's tries.", of,
					bounds[:], counts.Within[:], counts.Successful+counts.Failed+counts.Unknown, counts.Took.Seconds())
			}
		}
	}
	return series, nil
}

func compareProbes(a, b metrics.Probe) int {
	return cmp.Or(cmp.Compare(a.Container, b.Container), cmp.Compare(a.Kind, b.Kind))
}
