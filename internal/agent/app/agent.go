// Package app puts the agent together from its parts, and runs, halts and resets it.
package app

import (
	"context"
	"errors"
	"log/slog"
	"os"

	v1 "k8s.io/api/core/v1"

	"berth/gc"
	"berth/internal/agent/apiclient"
	"berth/internal/agent/helperclient"
	"berth/internal/agent/host/node"
	"berth/internal/agent/host/pressure"
	"berth/internal/agent/host/resolver"
	"berth/internal/agent/image/grants"
	"berth/internal/agent/image/pulled"
	"berth/internal/agent/localplane"
	"berth/internal/agent/metrics"
	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/network/localnet"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policies"
	"berth/internal/agent/settings"
	"berth/internal/agent/volume/persistent"
	"berth/internal/agent/watchdog"
	"berth/internal/api/podspec"
	"berth/internal/mailbox"
	"berth/lifecycle"
	"berth/podconfig"
	"berth/runtime"
	"berth/runtime/detect"
	"berth/runtime/docker"
	"berth/status"
	"berth/status/localsync"
	"berth/status/stats"
)

// agent holds the parts that running, halting and resetting share.
type agent struct {
	settings.Settings
	log     *slog.Logger
	node    v1.Node
	address *node.Address
	status  *status.Store
	metrics *metrics.Metrics
	loops   *watchdog.Loops

	resolver *resolver.File
	helper   *helperclient.Client

	finder       detect.Finder
	runtime      imageTracker
	pulledImages *pulled.Store
	imageGrants  *grants.Store
	// archivesRead is closed once the folder of image archives has been looked at.
	archivesRead chan struct{}

	network  *podnet.Network
	policies *policies.Enforcer
	ingress  ingressParts

	localPlane  *localplane.Plane
	localStatus *localsync.Syncer
	localNet    *localnet.Network

	// client and clusterNet are nil on a node without an API server.
	client     *apiclient.Client
	clusterNet *clusternet.Member

	volumes *persistent.Mounter
	devices *deviceWatcher
	manager *lifecycle.Manager
	stats   *stats.Collector
	// extendedResources are those in the root folder. Once the status publisher runs, they are its alone.
	extendedResources v1.ResourceList
}

// withAgent locks the root folder and the node's name for the duration of use.
// stop ends an agent that must not go on. It is nil for a command that only stops pods.
func withAgent(s settings.Settings, stop context.CancelCauseFunc, use func(*agent) error) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("the agent sets up networks and mounts, so it needs root; run it with sudo")
	}
	root, err := node.Lock(rootLock(s.Root), "the root folder "+s.Root+"; stop it, or choose another --root-dir")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	// Two agents of one name would each take the other's pods for orphans.
	name, err := node.Lock(nameLock(s.NodeName), "the node name "+s.NodeName+"; stop it, or set --hostname-override")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, name.Close()) }()
	a, err := newAgent(s, stop)
	if err != nil {
		return err
	}
	return use(a)
}

// newAgent makes each part after those that it uses, and starts none.
func newAgent(s settings.Settings, stop context.CancelCauseFunc) (*agent, error) {
	resources, err := s.Eviction.Thresholds.Resources(s.Root, s.MaxPods, s.Reserved)
	if err != nil {
		return nil, err
	}
	a := &agent{
		Settings:     s,
		log:          s.Logger(),
		node:         describeNode(s, resources),
		address:      node.NewAddress(s.NodeIP),
		status:       &status.Store{},
		metrics:      metrics.New(),
		loops:        &watchdog.Loops{},
		resolver:     &resolver.File{Path: s.ResolvConf},
		archivesRead: make(chan struct{}),
	}
	a.pulledImages, err = pulled.Open(pulledImagesPath(s.Root))
	if err != nil {
		a.log.Warn("cannot tell which images Berth has pulled, so those stay", "error", err)
	}
	a.helper = newHelperClient(s, a.log, func(problem error) bool { return a.status.SetHealth("helper", problem) })
	a.finder = newFinder(s, a.log)
	a.finder.Helper = a.helper
	a.finder.Cgroups.Limits = limitsOfPods(resources.Limits)
	a.Eviction.PodsMemoryLimit = a.finder.Cgroups.Limits.MemoryBytes
	a.runtime = imageTracker{Runtime: a.newRuntime(stop), changed: mailbox.NewSignal(), log: a.log}
	a.imageGrants, err = grants.Open(imageGrantsPath(s.Root), a.runtime.listForGrants)
	if err != nil {
		a.log.Warn("cannot tell which images needed a login, so any pod may use those on the node", "error", err)
	}
	a.network = newPodNetwork(s, a.log)
	if s.Kubeconfig != "" {
		a.client = a.newClient()
	}
	a.addPolicies()
	a.addIngressParts()
	a.addLocalParts()
	if a.client != nil {
		a.clusterNet = a.newClusterNet()
	}
	a.volumes = a.newMounter()
	a.manager = a.newManager()
	a.stats = a.newCollector()
	a.loadExtendedResources()
	a.devices = a.newDeviceWatcher()
	return a, nil
}

// limitsOfPods gives them a CPU weight, and no quota, so that they may use what the machine leaves idle.
func limitsOfPods(limits v1.ResourceList) runtime.Resources {
	pids := limits[pressure.ResourcePIDs]
	resources := runtime.Resources{MemoryBytes: limits.Memory().Value(), PIDs: pids.Value()}
	if cpu := limits.Cpu(); !cpu.IsZero() {
		resources.CPUShares = runtime.ResourcesOf(podspec.Compute{CPURequest: cpu.MilliValue()}).CPUShares
	}
	return resources
}

func describeNode(s settings.Settings, resources pressure.Resources) (self v1.Node) {
	self.Name = s.NodeName
	self.Labels = node.Labels(s.NodeName, s.NodeLabels)
	self.Spec.Taints = s.Taints
	self.Status = v1.NodeStatus{NodeInfo: node.Info(), Capacity: resources.Capacity, Allocatable: resources.Allocatable}
	return self
}

func newFinder(s settings.Settings, log *slog.Logger) detect.Finder {
	return detect.Finder{
		Wanted:       s.Runtime,
		Owner:        runtime.Owner{Node: s.NodeName, Root: s.Root},
		Handlers:     s.RuntimeHandlers,
		SandboxDir:   sandboxDir,
		Cgroups:      runtime.Cgroups{Root: s.CgroupRoot},
		CgroupDriver: s.CgroupDriver,
		Log:          log,
	}
}

func (a *agent) newRuntime(stop context.CancelCauseFunc) runtime.Runtime {
	lazy := &detect.Lazy{Finder: a.finder}
	if stop == nil {
		return lazy
	}
	keeper := &identityKeeper{Runtime: lazy, finder: a.finder, nameFromHost: a.NameFromHost, pulledImages: a.pulledImages, stopAgent: stop}
	lazy.Approve = keeper.approve
	return keeper
}

func (a *agent) newManager() *lifecycle.Manager {
	imagePolicy := a.ImagePolicy
	imagePolicy.Pulled = a.pulledImages
	pulls := a.Pulls
	pulls.Pulled = a.pulledImages
	pulls.Grants = a.imageGrants
	pulls.Docker = docker.UsualLocalImages()
	pulls.ArchivesRead = a.archivesRead
	layout := podLayout(a.Root)
	layout.PodLogsDir = a.PodLogsDir
	layout.LogLinksDir = logLinksDir
	return lifecycle.NewManager(lifecycle.Options{
		Runtime:     a.runtime,
		Network:     a.network,
		Services:    podServices{local: a.localNet, cluster: a.clusterNet, policies: a.policies},
		NodeLabels:  a.node.Labels,
		Volumes:     a.volumes,
		Status:      a.status,
		Metrics:     a.metrics,
		Log:         a.log,
		Loops:       a.loops,
		Collector:   &gc.Collector{Runtime: a.runtime, Network: a.network, Layout: layout, Images: imagePolicy, Log: a.log},
		Owner:       a.finder.Owner,
		Layout:      layout,
		NodeIP:      a.address.String,
		Resolver:    a.resolver,
		BackOff:     a.BackOff,
		Resync:      a.Resync,
		Capacity:    a.node.Status.Capacity,
		Allocatable: a.node.Status.Allocatable,
		Eviction:    a.Eviction,
		Images:      pulls,
		Policy:      a.Policy,
		LogMaxBytes: a.LogMaxSize.Value(),
		LogMaxFiles: a.LogMaxFiles,
	})
}

// sourceOptions has every source switched off.
func (a *agent) sourceOptions() podconfig.Options {
	return podconfig.Options{NodeName: a.NodeName, StateDir: sourcesDir(a.Root), Log: a.log, Loops: a.loops}
}
