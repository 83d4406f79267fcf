package main

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/gc"
	"berth/internal/agent/apiclient"
	"berth/internal/agent/certificate"
	"berth/internal/agent/desired"
	"berth/internal/agent/dialback"
	"berth/internal/agent/host/node"
	"berth/internal/agent/host/pressure"
	"berth/internal/agent/host/resolver"
	"berth/internal/agent/image/grants"
	"berth/internal/agent/image/pulled"
	"berth/internal/agent/metrics"
	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
	"berth/lifecycle"
	"berth/podconfig"
	"berth/runtime"
	"berth/status"
	"berth/status/apisync"
	"berth/test/cmd/simnodes/report"
	"berth/test/framework/memruntime"
)

// startNode wires an agent as internal/agent/app does, with the default periods. Its root folder holds a kubeconfig, and gives it its name.
func startNode(ctx context.Context, root string, number int, settings settings, log *slog.Logger) (*witness, error) {
	name, store, loops, client := filepath.Base(root), &status.Store{}, &watchdog.Loops{}, apiclient.New(certificate.Kubeconfig(root))
	owner, layout := runtime.Owner{Node: name, Root: root}, volume.Layout{Root: root, RunDir: filepath.Join(root, "run")}
	log = log.With("node", name)
	backend := memruntime.New(idleWorld{}).Connect(owner)
	if _, err := backend.Pull(ctx, runtime.PullRequest{Reference: settings.image}); err != nil {
		return nil, err
	}
	pulledImages, err := pulled.Open(filepath.Join(root, "pulled-images.json"))
	if err != nil {
		return nil, err
	}
	imageGrants, err := grants.Open(filepath.Join(root, "image-grants.json"), func(context.Context) ([]grants.StoredImage, error) {
		return nil, errors.New("a simulated node takes no image pull Secrets")
	})
	if err != nil {
		return nil, err
	}
	var self v1.Node
	self.Name, self.Labels, self.Status.NodeInfo = name, node.Labels(name, nil), node.Info()
	resources, err := pressure.Thresholds{}.Resources(root, settings.maxPods, nil)
	if err != nil {
		return nil, err
	}
	self.Status.Capacity, self.Status.Allocatable = resources.Capacity, resources.Allocatable
	// Nothing is ever sent to these addresses.
	high, low := byte(number>>8), byte(number)
	nodeIP := netip.AddrFrom4([4]byte{198, 18, high, low}).String
	addresses := &addressBook{last: netip.AddrFrom4([4]byte{10, 88 + high, low, 1}), attached: map[types.UID]podnet.Attachment{}}
	noArchives := make(chan struct{})
	close(noArchives)

	manager := lifecycle.NewManager(lifecycle.Options{
		Runtime: backend, Network: addresses, Status: store, Metrics: metrics.New(), Log: log, Loops: loops,
		Collector: &gc.Collector{Runtime: backend, Network: addresses, Layout: layout, Images: gc.ImagePolicy{Pulled: pulledImages, HighPercent: 100}, Log: log},
		Owner:     owner, Layout: layout, NodeIP: nodeIP, Resolver: &resolver.File{Path: "/etc/resolv.conf"}, Capacity: self.Status.Capacity, Allocatable: self.Status.Allocatable,
		BackOff: backoff.Policy{Start: 10 * time.Second, Max: 5 * time.Minute}, Resync: time.Minute,
		Eviction: lifecycle.Eviction{Interval: 10 * time.Second, Transition: 5 * time.Minute},
		Images:   lifecycle.ImageOptions{MaxParallel: 3, Pulled: pulledImages, Grants: imageGrants, ArchivesRead: noArchives},
	})
	publisher := apisync.NewPublisher(apisync.Options{
		Client: client, Store: store, Node: self, NodeIP: nodeIP, RenewEvery: 10 * time.Second, Log: log, Loops: loops,
		RuntimeVersion: func(context.Context) string { return backend.Name() + "://" + memruntime.Version },
	})
	watched := &witness{next: publisher, seen: report.Node{Versions: map[string]string{}, Delays: map[int64]time.Duration{}}}
	sources, err := podconfig.New(podconfig.Options{
		NodeName: name, StateDir: filepath.Join(root, "sources"), Log: log, Loops: loops,
		API: podconfig.APIOptions{Client: client, TokenMaxAge: 24 * time.Hour, Observer: watched},
	})
	if err != nil {
		return nil, err
	}
	if settings.dialBack {
		go dialback.NewListener(client, name, log).Run(ctx)
	}
	go manager.Run(ctx)
	go publisher.Run(ctx)
	go sources.Run(ctx, func(state desired.State) {
		manager.Update(state)
		publisher.Update(state)
	})
	return watched, followCluster(ctx, client, name, log)
}

// followCluster holds the watches that the agent has for the cluster's network, and makes no rule or route of them.
func followCluster(ctx context.Context, client *apiclient.Client, name string, log *slog.Logger) error {
	_, isBerth, err := client.Network(ctx)
	if err != nil {
		return err
	}
	known, failed := clustercache.New(name), func(err error) { log.Warn("cannot watch the cluster", "error", err) }
	go client.Services().FollowAll(ctx, known.ServiceFeed(), failed)
	if isBerth {
		go client.EndpointSlices().FollowAll(ctx, known.SliceFeed(), failed)
		go client.Nodes().FollowAll(ctx, known.NodeFeed(func() {}), failed)
	}
	return nil
}
