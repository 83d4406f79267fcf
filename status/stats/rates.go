package stats

import (
	"context"
	"slices"
	"time"

	"berth/internal/backoff"
)

// A rate of CPU is taken between the measurement that is asked for and an earlier one.
const (
	// usualWindow keeps a rate steady, however often it is asked for.
	usualWindow = 10 * time.Second
	// minWindow is how long a caller waits if there is no earlier measurement.
	minWindow = time.Second
	// maxWindow is the age at which a measurement says too little about the present.
	maxWindow = 90 * time.Second
	// keepEvery bounds the history to a few entries.
	keepEvery = 3 * time.Second
)

// counters are the CPU times at one moment.
type counters struct {
	time time.Time
	node time.Duration
	// containers are by ID.
	containers map[string]time.Duration
}

func (s sample) counters() counters {
	now := counters{time: s.time, node: s.node.cpu.Total, containers: map[string]time.Duration{}}
	for _, pod := range s.pods {
		for _, container := range pod.containers {
			now.containers[container.ID] = container.CPU.Total
		}
	}
	return now
}

// history has earlier counters, the oldest first. Only that one can be usualWindow old.
type history []counters

func (h *history) add(now counters) {
	kept := slices.DeleteFunc(*h, func(earlier counters) bool { return now.time.Sub(earlier.time) > maxWindow })
	for len(kept) > 1 && now.time.Sub(kept[1].time) >= usualWindow {
		kept = slices.Delete(kept, 0, 1)
	}
	if len(kept) == 0 || now.time.Sub(kept[len(kept)-1].time) >= keepEvery {
		kept = append(kept, now)
	}
	*h = kept
}

// rated is a sample, with the counters from which its rates are taken.
type rated struct {
	sample
	since counters
}

// measureRates takes minWindow if nobody has asked lately.
func (c *Collector) measureRates(ctx context.Context) (rated, error) {
	for {
		measured, err := c.measure(ctx)
		if err != nil {
			return rated{}, err
		}
		c.mu.Lock()
		since := c.history[0]
		c.mu.Unlock()
		if measured.time.Sub(since.time) >= minWindow {
			return rated{measured, since}, nil
		}
		if err := backoff.Wait(ctx, time.Until(since.time.Add(minWindow))); err != nil {
			return rated{}, err
		}
	}
}

func (r rated) window() time.Duration { return r.time.Sub(r.since.time) }

func (r rated) nodeRate() (nanoCores int64, known bool) {
	return perSecond(r.node.cpu.Total-r.since.node, r.window()), r.node.cpu.Total > 0 && r.since.node > 0
}

// containerRate counts from the start of one that the earlier measurement lacks.
func (r rated) containerRate(container containerSample) (nanoCores int64, window time.Duration) {
	if before, measured := r.since.containers[container.ID]; measured {
		return perSecond(container.CPU.Total-before, r.window()), r.window()
	}
	// The runtime's own work of starting it would otherwise show as many cores.
	window = max(r.time.Sub(container.StartedAt), minWindow)
	return perSecond(container.CPU.Total, window), window
}

func perSecond(used, window time.Duration) int64 {
	return int64(float64(max(used, 0)) / window.Seconds())
}
