package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	v1 "k8s.io/api/core/v1"

	"berth/gc"
	"berth/internal/agent/apiclient"
	"berth/internal/agent/host/node"
	"berth/internal/agent/image/pulled"
	"berth/internal/agent/metrics"
	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/settings"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/internal/mailbox"
	"berth/lifecycle"
	"berth/podconfig"
	"berth/runtime"
	"berth/status"
)

const (
	// runDir holds what must not outlive a reboot.
	runDir     = "/run/berth"
	sandboxDir = runDir + "/sandboxes"
	// cniStateDir is where CNI plugins keep their own state.
	cniStateDir = "/var/lib/cni"
)

// agent is the wiring that running, halting and resetting share.
type agent struct {
	settings.Settings
	log     *slog.Logger
	status  *status.Store
	metrics *metrics.Metrics
	loops   *watchdog.Loops
	network *podnet.Network
	// client and clusterNet are nil on a node without an API server.
	client       *apiclient.Client
	clusterNet   *clusternet.Member
	manager      *lifecycle.Manager
	backend      *autoRuntime
	ledger       *pulled.Ledger
	node         v1.Node
	archivesRead chan struct{}
	findIP       func() string
}

func rootLock(root string) string { return filepath.Join(root, "agent.lock") }

func nameLock(node string) string {
	return fmt.Sprintf("%s/node-%.16x.lock", runDir, sha256.Sum256([]byte(node)))
}

func (a *agent) layout() volume.Layout { return volume.Layout{Root: a.Root, RunDir: runDir} }

func (a *agent) pulledImagesPath() string { return filepath.Join(a.Root, "pulled-images.json") }

func (a *agent) importedImagesPath() string { return filepath.Join(a.Root, "imported-images.json") }

// withAgent claims the node for the duration of use.
func withAgent(s settings.Settings, use func(*agent) error) (err error) {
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
	a, err := newAgent(s)
	if err != nil {
		return err
	}
	return use(a)
}

func newAgent(s settings.Settings) (a *agent, err error) {
	a = &agent{Settings: s, log: s.Logger(), status: &status.Store{}, metrics: metrics.New(), loops: &watchdog.Loops{}, findIP: node.AddressSource(s.NodeIP)}
	a.node.Name, a.node.Labels, a.node.Spec.Taints, a.node.Status.NodeInfo = s.NodeName, node.Labels(s.NodeName, s.NodeLabels), s.Taints, node.Info()
	if a.node.Status.Capacity, a.node.Status.Allocatable, err = s.Eviction.Thresholds.Resources(s.Root, s.MaxPods); err != nil {
		return nil, err
	}
	if a.ledger, err = pulled.Open(a.pulledImagesPath()); err != nil {
		a.log.Warn("cannot tell which images Berth has pulled, so those stay", "error", err)
	}
	a.archivesRead = make(chan struct{})
	s.ImagePolicy.Ledger, s.Pulls.Ledger, s.Pulls.ArchivesRead = a.ledger, a.ledger, a.archivesRead
	owner, layout := runtime.Owner{Node: s.NodeName, Root: s.Root}, a.layout()
	a.backend = &autoRuntime{finder: runtimeFinder{settings: s, log: a.log}, ledger: a.ledger, log: a.log, imageNews: mailbox.NewSignal()}
	a.network = podnet.New(podnet.Options{
		Node: owner.Node, Root: owner.Root, ConfDir: s.CNIConfDir, BinDirs: s.CNIBinDirs, StateDir: cniStateDir, RunDir: runDir,
		PodCIDR: s.PodCIDR, AccessFrom: s.PodAccessFrom, Log: a.log,
	})
	var cluster lifecycle.Cluster
	if s.Kubeconfig != "" {
		a.client = a.newClient()
		a.clusterNet = a.newClusterNet()
		cluster = a.clusterNet
	}
	a.manager = lifecycle.NewManager(lifecycle.Options{
		Runtime: a.backend, Network: a.network, Cluster: cluster, Status: a.status, Metrics: a.metrics, Log: a.log, Loops: a.loops,
		Collector: &gc.Collector{Runtime: a.backend, Network: a.network, Layout: layout, Images: s.ImagePolicy, Log: a.log},
		Owner:     owner, Layout: layout, NodeIP: a.findIP, ResolvConf: s.ResolvConf, BackOff: s.BackOff, Resync: s.Resync,
		Allocatable: a.node.Status.Allocatable, Eviction: s.Eviction, Images: s.Pulls,
		MaxPIDs: max(s.MaxPIDs, 0), LogMaxBytes: s.LogMaxSize.Value(), LogMaxFiles: s.LogMaxFiles,
	})
	return a, nil
}

func (a *agent) sourceOptions() podconfig.Options {
	return podconfig.Options{NodeName: a.NodeName, StateDir: filepath.Join(a.Root, "sources"), Log: a.log, Loops: a.loops}
}
