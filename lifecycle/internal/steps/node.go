// Package steps carries out the steps of a pod's plan. kinds.go describes each kind of step, and Runner runs them.
package steps

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/resolver"
	"berth/internal/agent/metrics"
	"berth/internal/agent/podenv"
	"berth/internal/agent/volume"
	"berth/internal/backoff"
	"berth/lifecycle/internal/containerspec"
	"berth/lifecycle/internal/images"
	"berth/runtime"
	"berth/status"
)

// Network is the part of the pod network that steps use.
type Network interface {
	Attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string) error
	Detach(ctx context.Context, uid types.UID, sandboxID, netNS string) error
	// CheckPorts returns a podnet.Problem for a host port that a program of the machine holds.
	CheckPorts(ports []v1.ContainerPort) error
	RestorePorts(pod *v1.Pod, ips []string) error
}

// Services is what steps use of the node's own Services, and of a cluster's.
type Services interface {
	Surroundings(pod *v1.Pod) podenv.Cluster
	// DrainLimit is how long Drain may take. It is 0 for a pod that backs no Service.
	DrainLimit(pod runtime.PodLabels) time.Duration
	// Drain returns once the pod gets no new connections, or with an error when ctx ends.
	Drain(ctx context.Context, pod runtime.PodLabels) error
}

// Volumes gives a pod those that outlive it.
type Volumes interface {
	// Mount can be repeated, and returns soon after ctx ends. The pod's folder undoes it.
	Mount(ctx context.Context, pod *v1.Pod, config *desired.Config) error
}

// Collector removes what a pod no longer uses.
type Collector interface {
	Prune(ctx context.Context, pod runtime.Pod) error
	RemoveSandbox(ctx context.Context, uid types.UID, pod runtime.Pod) error
	RemovePod(ctx context.Context, uid types.UID, pod runtime.Pod) error
	Reclaim(ctx context.Context, uid types.UID, pod runtime.Pod, keepVolumes bool) error
}

// Node is what the steps of all pods share. It does not change.
type Node struct {
	Runtime runtime.Runtime
	Network Network
	// Services may be nil.
	Services   Services
	Volumes    Volumes
	Collector  Collector
	Images     *images.Finder
	StartSlots StartSlots
	Status     *status.Store
	Metrics    *metrics.Metrics
	Log        *slog.Logger
	// RuntimeUnreachable is called when a call has not reached the runtime. It must not block.
	RuntimeUnreachable func()

	Owner       runtime.Owner
	Layout      volume.Layout
	Abilities   containerspec.Node
	Allocatable v1.ResourceList
	NodeIP      func() string
	Resolver    *resolver.File
	LogMaxBytes int64
	LogMaxFiles int
	PullBackOff backoff.Policy
}

// podIP returns a function, as the node's address, which a pod on the host network has, may change.
func (n *Node) podIP(c *runtime.Container) func() string {
	if c.Labels.Pod.HostNetwork {
		return n.NodeIP
	}
	ip := cmp.Or(c.Labels.PodIPs...)
	return func() string { return ip }
}

// sources are what the desired pod's variables and projected files can refer to now.
func (n *Node) sources(pod *Pod) podenv.Sources {
	sources := podenv.Sources{
		Pod:         pod.Desired.Pod,
		Config:      pod.Desired.Config,
		HostIP:      n.NodeIP(),
		PodIPs:      pod.SandboxIPs(),
		Allocatable: n.Allocatable,
	}
	if n.Services != nil {
		sources.Cluster = n.Services.Surroundings(sources.Pod)
	}
	if sources.Pod.Spec.HostNetwork {
		sources.PodIPs = []string{sources.HostIP}
	}
	return sources
}
