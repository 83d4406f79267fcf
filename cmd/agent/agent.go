package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	containerdlog "github.com/containerd/log"

	"berth/gc"
	"berth/internal/backoff"
	"berth/internal/metrics"
	"berth/internal/network"
	"berth/internal/node"
	"berth/lifecycle"
	"berth/podconfig"
	"berth/runtime"
	"berth/status"
)

const (
	// runDir holds what must not outlive a reboot.
	runDir = "/run/berth"
	// cniStateDir is where CNI plugins keep their own state.
	cniStateDir = "/var/lib/cni"
)

// agent is the wiring that running and resetting share.
type agent struct {
	settings
	log     *slog.Logger
	status  *status.Store
	metrics *metrics.Metrics
	network *network.Network
	manager *lifecycle.Manager
}

// withAgent claims the node for the duration of use.
func withAgent(args []string, use func(*agent) error) (err error) {
	s, err := parseFlags(args)
	if err != nil {
		return usageError{err}
	}
	if os.Geteuid() != 0 {
		return errors.New("the agent sets up networks and mounts, so it needs root; run it with sudo")
	}
	rootLock, err := node.Lock(filepath.Join(s.root, "agent.lock"), "the root folder "+s.root+"; stop it, or choose another --root-dir")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rootLock.Close()) }()
	// Two agents of one name would each take the other's pods for orphans.
	nameLock, err := node.Lock(fmt.Sprintf("%s/node-%.16x.lock", runDir, sha256.Sum256([]byte(s.nodeName))),
		"the node name "+s.nodeName+"; stop it, or set --hostname-override")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, nameLock.Close()) }()
	return use(newAgent(s))
}

func newAgent(s settings) *agent {
	a := &agent{settings: s, log: s.logger(), status: &status.Store{}, metrics: metrics.New()}
	// containerd's client has a logger of its own, and repeats there the errors that it returns.
	containerdlog.L.Logger.SetLevel(containerdlog.FatalLevel)
	owner := runtime.Owner{Node: s.nodeName, Root: s.root}
	backend := newAutoRuntime(s, owner)
	a.network = network.New(network.Options{
		Node: owner.Node, Root: owner.Root, ConfDir: s.cniConfDir, BinDirs: s.cniBinDirs, StateDir: cniStateDir, PodCIDR: s.podCIDR, Log: a.log,
	})
	a.manager = lifecycle.NewManager(lifecycle.Options{
		Runtime: backend, Network: a.network, Status: a.status, Metrics: a.metrics, Log: a.log,
		Collector: &gc.Collector{Runtime: backend, Network: a.network, Root: s.root, Log: a.log},
		Owner:     owner, NodeIP: node.AddressSource(s.nodeIP), ResolvConf: s.resolvConf, BackOff: s.backOff, Resync: s.resync,
	})
	return a
}

func (a *agent) sourceOptions() podconfig.Options {
	return podconfig.Options{NodeName: a.nodeName, StateDir: filepath.Join(a.root, "sources"), Log: a.log}
}

func (a *agent) serve(ctx context.Context) error {
	options := a.sourceOptions()
	options.ManifestPath, options.RescanInterval = a.manifestPath, a.fileFrequency
	options.URL, options.URLHeader, options.PollInterval = a.manifestURL, a.urlHeader, a.httpFrequency
	sources, err := podconfig.New(options)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", a.statusAddr)
	if err != nil {
		return fmt.Errorf("%w; choose another --status-addr", err)
	}
	server := &http.Server{
		Handler:           status.Endpoint{Store: a.status, Sources: sources.Reports, Metrics: a.metrics.Registry}.Handler(),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(a.log.Handler(), slog.LevelWarn),
	}
	a.log.Info("agent started", "node", a.nodeName, "status", "http://"+listener.Addr().String())

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a.status.SetHealth(networkPart, errors.New("not checked yet"))
	running.Go(func() { a.checkNetwork(ctx) })
	running.Go(func() { sources.Run(ctx, a.manager.Update) })
	running.Go(func() { a.manager.Run(ctx) })
	running.Go(func() {
		<-ctx.Done()
		a.log.Info("agent stopping; pods keep running")
		_ = server.Close()
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const networkPart = "network"

func (a *agent) checkNetwork(ctx context.Context) {
	retry, failures := backoff.Policy{Start: time.Second, Max: a.resync}, 0
	for {
		wait := a.resync
		err := a.network.Check()
		if a.status.SetHealth(networkPart, err) && err != nil {
			a.log.Warn("the pod network is not ready", "error", err)
		}
		if failures++; err != nil {
			wait = retry.Delay(failures)
		} else {
			failures = 0
		}
		if backoff.Wait(ctx, wait) != nil {
			return
		}
	}
}

func (a *agent) reset(ctx context.Context) error {
	// With every source off, this forgets their last good pods.
	if _, err := podconfig.New(a.sourceOptions()); err != nil {
		return err
	}
	if err := a.manager.Drain(ctx); err != nil {
		return errors.New("interrupted before every pod was gone; run reset again to finish")
	}
	return errors.Join(a.network.Dismantle(), runtimeChoiceFile(a.root).Remove())
}
