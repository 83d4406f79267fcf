// Package stats measures the node and its pods, and gives the figures the kubelet's forms.
//
// It measures only when it is asked. It has no goroutine or timer, and keeps nothing before the first question.
package stats

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/metrics"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/persistent"
	"berth/runtime"
	"berth/status"
)

const (
	// inspectTimeout is for all pods together. It leaves time for an answer without those that the runtime is stuck on.
	inspectTimeout    = 3 * time.Second
	maxInspectsAtOnce = 8
)

// Options are a Collector's settings and collaborators.
type Options struct {
	Node string
	// InCluster has each pod under the name that the API server shows.
	InCluster bool
	Layout    volume.Layout
	Store     *status.Store
	// Runtime is used only once AwaitPods has succeeded.
	Runtime   runtime.Runtime
	AwaitPods func(context.Context) error
	Volumes   func() ([]persistent.Report, error)
	Probes    *metrics.Probes
}

// Collector is safe for concurrent use.
type Collector struct {
	options Options

	// mu is held through a measurement, so that many callers do not multiply the calls to the runtime.
	mu sync.Mutex
	// located are the containers of the last measurement, by ID. The runtime is asked only about others.
	located map[string]located
	history history

	disks diskCache
}

// New measures nothing yet.
func New(options Options) *Collector { return &Collector{options: options} }

// located is a running container with its cgroup.
type located struct {
	runtime.Container
	group cgroup.Group
}

// sample is one measurement of all but the files.
type sample struct {
	time time.Time
	node nodeSample
	// pods are those with a running container.
	pods []podSample
	// incomplete means that something which runs could not be measured.
	incomplete bool
}

type podSample struct {
	*v1.Pod
	// name is the one under which it is shown.
	name       string
	started    time.Time
	containers []containerSample
	// whole means that containers has all that run.
	whole bool
	// total is that of the pod's own cgroup. Without one it is the containers' sum, and cgroupPath is "".
	total      cgroup.Stats
	cgroupPath string
	// links is empty for a pod on the node's network.
	links []link
}

type containerSample struct {
	located
	cgroup.Stats
}

// measure fails only while the agent does not know its pods.
func (c *Collector) measure(ctx context.Context) (sample, error) {
	if err := c.options.AwaitPods(ctx); err != nil {
		return sample{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	pods := c.options.Store.Pods()
	containers := c.locate(ctx, pods)
	node, err := measureNode()
	measured := sample{time: time.Now(), node: node, incomplete: err != nil}
	for i, pod := range pods {
		one := measurePod(pod, containers[i])
		one.name = c.nameOf(pod)
		measured.incomplete = measured.incomplete || !one.whole
		if len(one.containers) > 0 {
			measured.pods = append(measured.pods, one)
		}
	}
	c.history.add(measured.counters())
	return measured, nil
}

func (c *Collector) nameOf(pod *v1.Pod) string {
	if c.options.InCluster {
		return desired.ClusterName(pod)
	}
	return pod.Name
}

// runningIDs are those of the containers that the status has as running.
func runningIDs(pod *v1.Pod) (ids []string) {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if _, id, found := strings.Cut(container.ContainerID, "://"); found && container.State.Running != nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// locate has the running containers of each pod. It needs the lock.
func (c *Collector) locate(ctx context.Context, pods []*v1.Pod) [][]located {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	found := make([][]located, len(pods))
	var inspecting errgroup.Group
	inspecting.SetLimit(maxInspectsAtOnce)
	for i, pod := range pods {
		ids := runningIDs(pod)
		found[i] = c.stillRunning(ids)
		if len(found[i]) < len(ids) {
			inspecting.Go(func() error {
				if inspected, err := c.inspect(ctx, pod.UID); err == nil {
					found[i] = inspected
				}
				return nil
			})
		}
	}
	_ = inspecting.Wait()
	c.located = map[string]located{}
	for _, container := range slices.Concat(found...) {
		c.located[container.ID] = container
	}
	return found
}

// stillRunning has those of the last measurement whose process is where it was, and so is not another with that PID.
func (c *Collector) stillRunning(ids []string) (containers []located) {
	for _, id := range ids {
		known, isKnown := c.located[id]
		if !isKnown {
			continue
		}
		if group, err := cgroup.OfContainer(known.PID, id); err == nil && group == known.group {
			containers = append(containers, known)
		}
	}
	return containers
}

func (c *Collector) inspect(ctx context.Context, uid types.UID) (containers []located, err error) {
	observed, err := c.options.Runtime.Inspect(ctx, uid)
	for _, container := range observed.Containers {
		if container.State != runtime.Running {
			continue
		}
		if group, err := cgroup.OfContainer(container.PID, container.ID); err == nil {
			containers = append(containers, located{container, group})
		}
	}
	return containers, err
}

func measurePod(pod *v1.Pod, containers []located) podSample {
	measured := podSample{Pod: pod}
	for _, container := range containers {
		if stats, err := container.group.Stats(); err == nil {
			measured.containers = append(measured.containers, containerSample{container, stats})
		}
	}
	measured.whole = len(measured.containers) >= len(runningIDs(pod))
	if len(measured.containers) == 0 {
		return measured
	}
	slices.SortFunc(measured.containers, func(a, b containerSample) int { return strings.Compare(a.Labels.Name, b.Labels.Name) })
	first := measured.containers[0]
	measured.started = first.Labels.Pod.Started
	measured.total, measured.cgroupPath = totalOf(pod.UID, measured.containers)
	if !first.Labels.Pod.HostNetwork {
		measured.links = linksOf(first.PID)
	}
	return measured
}

// totalOf prefers the pod's cgroup, which also has what ended containers have used, and the volumes in memory.
func totalOf(uid types.UID, containers []containerSample) (total cgroup.Stats, path string) {
	pod, found := containers[0].group.Pod(string(uid))
	for _, container := range containers {
		parent, _ := container.group.Pod(string(uid))
		found = found && parent == pod
		total.CPU.Total += container.CPU.Total
		total.Memory.Usage += container.Memory.Usage
		total.Memory.WorkingSet += container.Memory.WorkingSet
		total.Memory.RSS += container.Memory.RSS
		total.Memory.Swap += container.Memory.Swap
		total.Memory.PageFaults += container.Memory.PageFaults
		total.Memory.MajorFaults += container.Memory.MajorFaults
	}
	if !found {
		return total, ""
	}
	own, err := pod.Stats()
	if err != nil {
		return total, ""
	}
	// Without a memory controller, only the containers' own cgroups have processes to go by.
	if own.Memory.Usage == 0 {
		own.Memory = total.Memory
	}
	return own, pod.Path()
}

// newestByName leaves out a pod that is stopping beside its successor, as the two would have the same series.
func (s sample) newestByName() (pods []podSample) {
	places := map[types.NamespacedName]int{}
	for _, pod := range s.pods {
		name := types.NamespacedName{Namespace: pod.Namespace, Name: pod.name}
		if i, taken := places[name]; !taken {
			places[name] = len(pods)
			pods = append(pods, pod)
		} else if pod.started.After(pods[i].started) {
			pods[i] = pod
		}
	}
	return pods
}
