package lifecycle

import (
	"context"
	"log/slog"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/node"
	"berth/internal/agent/metrics"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/podenv"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/lifecycle/internal/containerspec"
	"berth/lifecycle/internal/images"
	"berth/runtime"
	"berth/status"
)

// Network is the part of the pod network that starting a pod needs.
type Network interface {
	Attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string) error
	Detach(ctx context.Context, uid types.UID, sandboxID, netNS string) error
	Lookup(uid types.UID) *podnet.Attachment
	// CheckPorts returns a network.Problem for a host port that a program of the machine holds.
	CheckPorts(ports []v1.ContainerPort) error
	RestorePorts(pod *v1.Pod, ips []string) error
}

// Cluster is the part of a cluster's network that starting and stopping a pod needs.
type Cluster interface {
	// Awaited says what an assigned pod must wait for, or "". Call Manager.Reconsider when it changes.
	Awaited() string
	Surroundings() podenv.Cluster
	// ListedUID is that by which Services list this node's pod of a name, or "".
	ListedUID(name types.NamespacedName) types.UID
	// DrainLimit is how long Drain may take. It is 0 for a pod that backs no Service.
	DrainLimit(uid types.UID) time.Duration
	// Drain returns once the pod gets no new connections, or with an error when ctx ends.
	Drain(ctx context.Context, uid types.UID) error
}

// Collector removes what a pod no longer uses.
type Collector interface {
	HasGarbage(pod runtime.Pod) bool
	Prune(ctx context.Context, pod runtime.Pod) error
	RemoveSandbox(ctx context.Context, uid types.UID, pod runtime.Pod) error
	RemovePod(ctx context.Context, uid types.UID, pod runtime.Pod) error
	Reclaim(ctx context.Context, uid types.UID, pod runtime.Pod, keepVolumes bool) error
	Traces() ([]types.UID, error)
	NeedsImageCollection(imageDir string, short func() bool) bool
	CollectImages(ctx context.Context, imageDir string, short func() bool, wanted func(reference string) bool)
}

// Options are the Manager's collaborators and settings.
type Options struct {
	Runtime runtime.Runtime
	Network Network
	// Cluster is nil on a node without an API server.
	Cluster   Cluster
	Collector Collector
	Status    *status.Store
	Metrics   *metrics.Metrics
	Log       *slog.Logger
	Loops     *watchdog.Loops

	Owner  runtime.Owner
	Layout volume.Layout
	// Allocatable is what pods may claim of the node, with the number of pods.
	Allocatable v1.ResourceList
	Eviction    Eviction
	Images      ImageOptions
	// MaxPIDs limits the processes of each container. Zero means no limit.
	MaxPIDs int64
	// A container's log is at most LogMaxFiles files of LogMaxBytes.
	LogMaxBytes int64
	LogMaxFiles int
	// NodeIP is asked each time, as the node may get its address after the agent has started.
	NodeIP func() string
	// ResolvConf is the node's resolver file.
	ResolvConf string
	// BackOff paces the restarts of a container and the retries of a pull.
	BackOff backoff.Policy
	// Resync is how often all is looked at again, as insurance against a lost event.
	Resync time.Duration
}

// ImageOptions say where images come from.
type ImageOptions = images.Options

// shared is what the Manager, the guard and all workers use. It does not change.
type shared struct {
	Options
	node   containerspec.Node
	finder *images.Finder
	turns  turns
	// doubted asks for a check of the runtime, after a worker could not reach it.
	doubted mailbox.Signal
	events  chan workerEvent
}

func newShared(options Options) *shared {
	return &shared{
		Options: options,
		node: containerspec.Node{
			Powers: node.FindPowers(), SeccompDir: filepath.Join(options.Owner.Root, "seccomp"),
			MemoryBytes: options.Allocatable.Memory().Value(), MaxPIDs: options.MaxPIDs,
		},
		finder:  images.New(options.Runtime, options.Images, options.Log),
		turns:   newTurns(),
		doubted: mailbox.NewSignal(),
		events:  make(chan workerEvent),
	}
}
