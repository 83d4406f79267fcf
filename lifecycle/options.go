package lifecycle

import (
	"log/slog"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/resolver"
	"berth/internal/agent/metrics"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
	"berth/lifecycle/internal/containerspec"
	"berth/lifecycle/internal/eviction"
	"berth/lifecycle/internal/images"
	"berth/lifecycle/internal/steps"
	"berth/runtime"
	"berth/status"
)

// Network is the part of the pod network that running a pod needs.
type Network interface {
	steps.Network
	// Lookup returns nil for a pod that is not on the network.
	Lookup(uid types.UID) *podnet.Attachment
}

// Services is what starting and stopping a pod needs of the node's own Services, and of a cluster's.
type Services interface {
	steps.Services
	// Awaited reports whether a pod must wait before it can start, with a message that begins with "waiting".
	// Call Manager.Reconsider when the answer changes.
	Awaited(pod *v1.Pod) (message string, waiting bool)
}

// Collector removes what nothing uses any more.
type Collector interface {
	steps.Collector
	eviction.ImageCollector
	HasGarbage(pod runtime.Pod) bool
	// Traces lists the pods that have a folder or an address.
	Traces() ([]types.UID, error)
}

// Options are the Manager's collaborators and settings.
type Options struct {
	Runtime runtime.Runtime
	Network Network
	// Services may be nil.
	Services  Services
	Volumes   steps.Volumes
	Collector Collector
	Status    *status.Store
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	Loops     *watchdog.Loops

	Owner  runtime.Owner
	Layout volume.Layout
	// Allocatable is what pods may reserve of the node's Capacity, with the number of pods.
	Capacity, Allocatable v1.ResourceList
	// NodeLabels are what the nodeSelector of a local pod must match.
	NodeLabels map[string]string
	Eviction   Eviction
	Images     ImageOptions
	Policy     Policy
	// A container's log is at most LogMaxFiles files of LogMaxBytes.
	LogMaxBytes int64
	LogMaxFiles int
	// NodeIP is asked each time, as the node may get its address after the agent has started.
	NodeIP func() string
	// Resolver is the node's resolver file.
	Resolver *resolver.File
	// BackOff paces the restarts of a container and the retries of a pull.
	BackOff backoff.Policy
	// Resync is how often every pod is observed again, in case an event was lost.
	Resync time.Duration
}

// Eviction says how the node protects itself.
type Eviction = eviction.Config

// Policy is what the agent's settings allow pods.
type Policy = containerspec.Policy

// ImageOptions say where images come from.
type ImageOptions = images.Options

// BaselinesPath is the eviction manager's file in a root folder.
func BaselinesPath(root string) string { return eviction.BaselinesPath(root) }

// RefusalsOnAnyNode lists what a pod with its defaults asks for and no node gives that allows only these unsafe sysctls, each beginning with its field.
func RefusalsOnAnyNode(pod *v1.Pod, unsafeSysctls []string) []string {
	return containerspec.RefusalsOnAnyNode(pod, unsafeSysctls)
}

// node is what the Manager and all workers share. It does not change.
type node struct {
	Options
	steps *steps.Node
}

func newNode(options Options, runtimeUnreachable func()) *node {
	return &node{Options: options, steps: &steps.Node{
		Runtime:            options.Runtime,
		Network:            options.Network,
		Services:           options.Services,
		Volumes:            options.Volumes,
		Collector:          options.Collector,
		Images:             images.New(options.Runtime, options.Images, options.Log),
		StartSlots:         steps.NewStartSlots(),
		Status:             options.Status,
		Metrics:            options.Metrics,
		Log:                options.Log,
		RuntimeUnreachable: runtimeUnreachable,
		Owner:              options.Owner,
		Layout:             options.Layout,
		Abilities:          containerspec.NewNode(options.Layout, options.Capacity.Memory().Value(), options.Policy),
		Allocatable:        options.Allocatable,
		NodeIP:             options.NodeIP,
		Resolver:           options.Resolver,
		LogMaxBytes:        options.LogMaxBytes,
		LogMaxFiles:        options.LogMaxFiles,
		PullBackOff:        options.BackOff,
	}}
}
