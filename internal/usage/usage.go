// Package usage is what a node tells of its CPU and memory, for kubectl top and the autoscaler.
package usage

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

// Path is the agent's route for a Report. Unlike /stats/summary, it says over how long a rate was taken.
const Path = "/stats/usage"

const (
	nodeTimeout    = 5 * time.Second
	maxNodesAtOnce = 64
)

// Report is one measurement of a node. It only gains fields, as two releases meet at an upgrade.
type Report struct {
	Time time.Time `json:"time"`
	// Window is how long before Time the rates began.
	Window time.Duration `json:"window"`
	Node   Usage         `json:"node"`
	// Pods lacks those of which a running container could not be measured.
	Pods map[types.UID]Pod `json:"pods"`
}

// Pod has the running containers by name.
type Pod struct {
	// Window is less than the report's if all containers started within that.
	Window     time.Duration    `json:"window"`
	Containers map[string]Usage `json:"containers"`
}

// Usage is a rate of CPU and a working set.
type Usage struct {
	NanoCores   int64 `json:"nanoCores"`
	MemoryBytes int64 `json:"memoryBytes"`
}

// Resources has the figures as the API shows them.
func (u Usage) Resources() v1.ResourceList {
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewScaledQuantity(u.NanoCores, resource.Nano),
		v1.ResourceMemory: *resource.NewQuantity(u.MemoryBytes, resource.BinarySI),
	}
}

// Source asks one node.
type Source func(ctx context.Context, node string) (Report, error)

// Reports are the answers of some nodes, by their names.
type Reports struct {
	Answered map[string]Report
	Failed   map[string]error
}

// Gather asks the nodes at once, and does not wait long for any.
func (source Source) Gather(ctx context.Context, nodes []string) Reports {
	reports := Reports{Answered: map[string]Report{}, Failed: map[string]error{}}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(maxNodesAtOnce)
	for _, node := range nodes {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, nodeTimeout)
			defer cancel()
			report, err := source(ctx, node)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				reports.Failed[node] = err
			} else {
				reports.Answered[node] = report
			}
			return nil
		})
	}
	_ = group.Wait()
	return reports
}

// Of finds a pod, and when it was measured. Only the pod's own node speaks for it.
func (r Reports) Of(pod *v1.Pod) (measured Pod, at time.Time, found bool) {
	uid := pod.UID
	if static, isMirror := pod.Annotations[v1.MirrorPodAnnotationKey]; isMirror {
		uid = types.UID(static)
	}
	report := r.Answered[pod.Spec.NodeName]
	measured, found = report.Pods[uid]
	return measured, report.Time, found
}
