package app

import (
	"context"
	"errors"
	"slices"

	"berth/internal/agent/control"
	"berth/internal/agent/desired"
	"berth/internal/agent/host/node"
	"berth/internal/agent/podaccess"
	"berth/internal/agent/systemd"
	"berth/internal/heaptrim"
	"berth/podconfig"
)

// serve runs the agent until ctx ends or the pods are halted.
func (a *agent) serve(ctx context.Context) error {
	if err := node.RaiseInotifyLimit(a.MaxPods); err != nil {
		a.log.Warn("many containers could use up root's inotify instances", "error", err)
	}
	pods := podaccess.Pods{Store: a.status, Runtime: a.runtime, Connected: a.manager.Connected(), AwaitPods: a.manager.AwaitPods}
	options := a.sourceOptions()
	options.ManifestPath = a.ManifestPath
	options.RescanInterval = a.FileFrequency
	options.URL = a.ManifestURL
	options.URLHeader = a.URLHeader
	options.PollInterval = a.HTTPFrequency
	options.Local = a.localPlane
	var cluster *member
	if a.client != nil {
		var err error
		cluster, err = a.newMember(ctx, pods)
		if err != nil {
			return err
		}
		options.API = cluster.source
		a.clusterNet.Guard()
	}
	update := func(state desired.State) {
		a.policies.Update(state)
		a.manager.Update(state)
		a.localStatus.Update(state)
		if cluster != nil {
			cluster.publisher.Update(state)
		}
	}
	sources, err := podconfig.New(options)
	if err != nil {
		return err
	}
	statusListener, err := a.listen(ctx, a.StatusAddr, "--status-addr")
	if err != nil {
		return err
	}
	controlListener, err := control.Listen(a.Root)
	if err != nil {
		return err
	}
	reporter := a.newReporter(sources)
	routes := a.statusRoutes(reporter)
	commands := control.Server{
		Pods:           pods,
		Restart:        a.manager.Restart,
		Debug:          a.manager.Debug,
		Workloads:      reporter,
		Refresh:        sources.Refresh,
		Settle:         a.settleLocalParts,
		CheckRuntime:   a.manager.CheckRuntime,
		MissingVolumes: a.volumes.Missing,
	}
	a.status.SetHealth(networkHealth, errors.New("not checked yet"))

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The start order. What says why pods wait comes first, as it must work while the runtime and the API server are away.
	components := slices.Concat(
		[]component{
			{name: "status endpoint", run: func(ctx context.Context) error { return a.serveStatus(ctx, statusListener, routes) }},
			{name: "control socket", run: func(ctx context.Context) error { return commands.Serve(ctx, controlListener) }},
			{name: "heap trimmer", run: infallible(heaptrim.Run)},
		},
		a.systemdComponents(),
		[]component{
			{name: "helper's supervisor", run: infallible(a.helper.Run)},
			{name: "address watcher", run: infallible(a.followAddress)},
			{name: "resolver watcher", run: infallible(a.followResolver)},
			{name: "device watcher", run: infallible(a.devices.run)},
			{name: "pod network", run: infallible(a.checkNetwork)},
			{name: "policy enforcer", run: infallible(a.policies.Run)},
			{name: "Ingress ports", run: infallible(a.ingress.ports.Run)},
			{name: "volume monitor", run: infallible(a.volumes.Monitor.Run)},
		},
		a.localComponents(),
		cluster.components(routes),
		[]component{
			{name: "pod sources", run: infallible(func(ctx context.Context) { sources.Run(ctx, update) })},
			// It is ready once it has found the runtime, which all later components use.
			{name: "pod manager", ready: a.manager.Connected(), run: infallible(func(ctx context.Context) {
				a.manager.Run(ctx)
				// After a halt, the agent has no more to do.
				stop()
			})},
			{name: "image archive importer", run: infallible(a.importArchives)},
			{name: "image tracker", run: infallible(func(ctx context.Context) { a.trackImages(ctx, cluster) })},
		},
	)

	a.log.Info("agent started", "node", a.NodeName, "status", "http://"+statusListener.Addr().String())
	err = runComponents(ctx, components)
	if !a.manager.Halted() {
		a.log.Info("agent stopped; pods keep running")
	}
	return err
}

func (a *agent) systemdComponents() []component {
	if !systemd.Supervised() {
		return nil
	}
	notifier := systemd.Notifier{Changes: a.status.Changes(), Headline: a.status.Headline, Loops: a.loops, Log: a.log}
	return []component{
		{name: "systemd notifier", run: infallible(notifier.Report)},
		{name: "systemd watchdog", run: infallible(notifier.FeedWatchdog)},
	}
}
