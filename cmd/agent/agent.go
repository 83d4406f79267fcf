package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	containerdlog "github.com/containerd/log"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"berth/cmd/agent/internal/access"
	"berth/cmd/agent/internal/control"
	"berth/cmd/agent/internal/service"
	"berth/cmd/agent/internal/settings"
	"berth/gc"
	"berth/internal/apiclient"
	"berth/internal/backoff"
	"berth/internal/clusternet"
	"berth/internal/desired"
	"berth/internal/heaptrim"
	"berth/internal/imagearchive"
	"berth/internal/imageledger"
	"berth/internal/mailbox"
	"berth/internal/metrics"
	"berth/internal/network"
	"berth/internal/node"
	"berth/internal/podfs"
	"berth/internal/watchdog"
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
	network *network.Network
	// client and clusterNet are nil on a node without an API server.
	client       *apiclient.Client
	clusterNet   *clusternet.Member
	manager      *lifecycle.Manager
	backend      *autoRuntime
	ledger       *imageledger.Ledger
	node         v1.Node
	archivesRead chan struct{}
	findIP       func() string
}

func rootLock(root string) string { return filepath.Join(root, "agent.lock") }

func nameLock(node string) string {
	return fmt.Sprintf("%s/node-%.16x.lock", runDir, sha256.Sum256([]byte(node)))
}

func (a *agent) layout() podfs.Layout { return podfs.Layout{Root: a.Root, RunDir: runDir} }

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
	// containerd's client has a logger of its own, and repeats there the errors that it returns.
	containerdlog.L.Logger.SetLevel(containerdlog.FatalLevel)
	a.node.Name, a.node.Labels, a.node.Spec.Taints, a.node.Status.NodeInfo = s.NodeName, node.Labels(s.NodeName, s.NodeLabels), s.Taints, node.Info()
	if a.node.Status.Capacity, a.node.Status.Allocatable, err = s.Eviction.Thresholds.Resources(s.Root, s.MaxPods); err != nil {
		return nil, err
	}
	if a.ledger, err = imageledger.Open(a.pulledImagesPath()); err != nil {
		a.log.Warn("cannot tell which images Berth has pulled, so those stay", "error", err)
	}
	a.archivesRead = make(chan struct{})
	s.ImagePolicy.Ledger, s.Pulls.Ledger, s.Pulls.ArchivesRead = a.ledger, a.ledger, a.archivesRead
	owner, layout := runtime.Owner{Node: s.NodeName, Root: s.Root}, a.layout()
	a.backend = &autoRuntime{settings: s, owner: owner, log: a.log, imageNews: mailbox.NewBell()}
	a.network = network.New(network.Options{
		Node: owner.Node, Root: owner.Root, ConfDir: s.CNIConfDir, BinDirs: s.CNIBinDirs, StateDir: cniStateDir, RunDir: runDir, PodCIDR: s.PodCIDR, Log: a.log,
	})
	var cluster lifecycle.Cluster
	if s.Kubeconfig != "" {
		a.client = apiclient.New(s.Kubeconfig)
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

func (a *agent) serve(ctx context.Context) (err error) {
	options := a.sourceOptions()
	options.ManifestPath, options.RescanInterval = a.ManifestPath, a.FileFrequency
	options.URL, options.URLHeader, options.PollInterval = a.ManifestURL, a.URLHeader, a.HTTPFrequency
	pods, update := access.Pods{Store: a.status, Runtime: a.backend, Connected: a.manager.Connected()}, a.manager.Update
	var cluster *member
	if a.Kubeconfig != "" {
		if cluster, err = a.newMember(pods); err != nil {
			return err
		}
		options.API, update = cluster.source, func(state desired.State) {
			a.manager.Update(state)
			cluster.publisher.Update(state)
		}
	}
	sources, err := podconfig.New(options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", a.StatusAddr)
	if err != nil {
		return fmt.Errorf("%w; choose another --status-addr", err)
	}
	controlListener, err := control.Listen(a.Root)
	if err != nil {
		return err
	}
	routes := a.statusRoutes(pods, sources.Reports)
	commands := control.Server{Pods: pods, Restart: a.manager.Restart}
	a.status.SetHealth(networkPart, errors.New("not checked yet"))
	a.log.Info("agent started", "node", a.NodeName, "status", "http://"+listener.Addr().String())
	defer func() {
		if !a.manager.Halted() {
			a.log.Info("agent stopped; pods keep running")
		}
	}()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	loops := []func(context.Context){
		a.checkNetwork, a.importArchives, heaptrim.Run, func(ctx context.Context) { sources.Run(ctx, update) },
		// After a halt, the agent has no more to do.
		func(ctx context.Context) { a.manager.Run(ctx); stop() },
	}
	if service.Supervised() {
		systemd := service.Notifier{Changes: a.status.Changes(), Headline: a.status.Headline, Loops: a.loops, Log: a.log}
		loops = append(loops, systemd.Report, systemd.FeedWatchdog)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.serveStatus(ctx, listener, routes) })
	group.Go(func() error { return commands.Serve(ctx, controlListener) })
	if cluster != nil {
		group.Go(func() error { return cluster.run(ctx, routes) })
		group.Go(func() error { a.clusterNet.Run(ctx); return nil })
	}
	for _, loop := range loops {
		group.Go(func() error {
			loop(ctx)
			return nil
		})
	}
	return group.Wait()
}

func (a *agent) importArchives(ctx context.Context) {
	select {
	case <-a.manager.Connected():
	case <-ctx.Done():
		return
	}
	imagearchive.Folder{
		Path: a.ArchiveDir, StatePath: a.importedImagesPath(), Rescan: a.Resync, Log: a.log,
		Ledger: a.ledger, Import: a.backend.Import, Imported: a.manager.Retry, Scanned: sync.OnceFunc(func() { close(a.archivesRead) }),
		Absent: func(ctx context.Context, reference string) bool {
			_, err := a.backend.Image(ctx, reference)
			return errors.Is(err, runtime.ErrNotFound)
		},
	}.Run(ctx)
}

const (
	networkPart = "network"
	// networkPatience lets every call to iptables wait for another program's lock.
	networkPatience = 10 * time.Minute
)

func (a *agent) checkNetwork(ctx context.Context) {
	loop := a.loops.Add("pod network", networkPatience)
	defer loop.Leave()
	retry, failures := backoff.Policy{Start: time.Second, Max: a.Resync}, 0
	for {
		wait := a.Resync
		err := a.network.Check()
		if a.status.SetHealth(networkPart, err) && err != nil {
			a.log.Warn("the pod network is not ready", "error", err)
		}
		if failures++; err != nil {
			wait = retry.Delay(failures)
		} else {
			failures = 0
		}
		if loop.Wait(ctx, nil, wait) != nil {
			return
		}
	}
}
