package eviction

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/pressure"
	"berth/internal/api/podspec"
)

// negligible is an amount below which a pod is not what fills a node.
func negligible(signal pressure.Signal) int64 {
	if signal.CountsInodes() {
		return 100
	}
	return 1 << 20
}

// Consumer is a pod and how much it holds of what a signal measures.
type Consumer struct {
	UID    types.UID
	Static bool
	Usage  int64
	// Pod is nil unless the pod runs and is meant to, as only such a one can be evicted.
	Pod *v1.Pod
	// Releasing means that the usage will be free once the pod has stopped.
	Releasing bool
}

// Outcome is what eviction can do about a shortage.
type Outcome int

const (
	// Futile means that the shortage would outlast every pod that may be evicted.
	Futile Outcome = iota
	// Relieved means that the pods which are already stopping will end it.
	Relieved
	// Evict means that a victim must go, and perhaps more after it.
	Evict
)

// Victim takes the pods in Kubernetes' order: those above their request first, then the lowest priority, then the most
// above the request. Of the first ones that together end the shortage, it spares each that the rest make needless.
func Victim(shortage pressure.Shortage, baseline Baseline, consumers []Consumer) (Consumer, Outcome) {
	missing := shortage.Missing()
	for _, c := range consumers {
		if c.Releasing {
			missing -= c.Usage
		}
	}
	if missing <= 0 {
		return Consumer{}, Relieved
	}
	var needed []Consumer
	for _, c := range candidates(shortage, baseline, consumers) {
		if missing > 0 {
			needed = append(needed, c)
			missing -= c.Usage
		}
	}
	if missing > 0 {
		return Consumer{}, Futile
	}
	var victim Consumer
	for _, c := range slices.Backward(needed) {
		if missing+c.Usage <= 0 {
			missing += c.Usage
		} else {
			victim = c
		}
	}
	return victim, Evict
}

// candidates lists the pods that may be evicted, in order.
func candidates(shortage pressure.Shortage, baseline Baseline, consumers []Consumer) []Consumer {
	signal := shortage.Signal
	causes := baseline.causes(shortage, consumers)
	var found []Consumer
	for _, c := range consumers {
		switch {
		case c.Pod == nil, c.Releasing, c.Usage < negligible(signal), podspec.Priority(&c.Pod.Spec) >= podspec.CriticalPriority:
		// Nothing replaces a static pod, and for a disk it loses its data too.
		case c.Static && c.excess(signal) <= 0:
		case c.Static && signal != pressure.Memory && !causes.Has(c.UID):
		default:
			found = append(found, c)
		}
	}
	aboveRequest := func(c Consumer) int64 { return min(max(c.excess(signal), 0), 1) }
	slices.SortFunc(found, func(a, b Consumer) int {
		return cmp.Or(
			cmp.Compare(aboveRequest(b), aboveRequest(a)),
			cmp.Compare(podspec.Priority(&a.Pod.Spec), podspec.Priority(&b.Pod.Spec)),
			cmp.Compare(b.excess(signal), a.excess(signal)),
			cmp.Compare(a.UID, b.UID),
		)
	})
	return found
}

// excess is the usage beyond the request. Inodes cannot be requested.
func (c Consumer) excess(signal pressure.Signal) int64 {
	requests := podspec.Requests(&c.Pod.Spec)
	switch signal {
	case pressure.Memory:
		return c.Usage - requests.Memory().Value()
	case pressure.NodeBytes, pressure.ImageBytes:
		return c.Usage - requests.StorageEphemeral().Value()
	}
	return c.Usage
}
