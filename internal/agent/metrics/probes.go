package metrics

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ProbeResult is how a try ended, in the kubelet's word.
type ProbeResult string

// The results. An unknown one says nothing about the container.
const (
	ProbeSuccessful ProbeResult = "successful"
	ProbeFailed     ProbeResult = "failed"
	ProbeUnknown    ProbeResult = "unknown"
)

// Probe is one of a pod's probes. Its counts go on through the container's restarts.
type Probe struct {
	Container string
	// Kind is startup, liveness or readiness.
	Kind string
}

// ProbeCounts sum up its tries.
type ProbeCounts struct {
	Successful, Failed, Unknown uint64
	// Took is the time of all tries, and Within has how many took at most each of ProbeBuckets.
	Took   time.Duration
	Within [probeBucketCount]uint64
}

const probeBucketCount = 11

// ProbeBuckets are the kubelet's, in seconds.
func ProbeBuckets() [probeBucketCount]float64 {
	return [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10}
}

// Probes counts the tries of all probes. It keeps plain numbers, as a series for each would take many times the memory.
type Probes struct {
	mu   sync.Mutex
	pods map[types.UID]map[Probe]ProbeCounts
}

// Count adds a try.
func (p *Probes) Count(pod types.UID, probe Probe, result ProbeResult, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pods == nil {
		p.pods = map[types.UID]map[Probe]ProbeCounts{}
	}
	if p.pods[pod] == nil {
		p.pods[pod] = map[Probe]ProbeCounts{}
	}
	counts := p.pods[pod][probe]
	switch result {
	case ProbeSuccessful:
		counts.Successful++
	case ProbeFailed:
		counts.Failed++
	case ProbeUnknown:
		counts.Unknown++
	}
	counts.Took += took
	for i, bound := range ProbeBuckets() {
		if took.Seconds() <= bound {
			counts.Within[i]++
		}
	}
	p.pods[pod][probe] = counts
}

// Of returns a copy of a pod's counts.
func (p *Probes) Of(pod types.UID) map[Probe]ProbeCounts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.pods[pod])
}

// Forget is for a pod that has left the node.
func (p *Probes) Forget(pod types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pods, pod)
}
