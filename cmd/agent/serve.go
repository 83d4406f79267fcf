package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"berth/internal/agent/control"
	"berth/internal/agent/desired"
	"berth/internal/agent/image/imagearchive"
	"berth/internal/agent/podaccess"
	"berth/internal/agent/systemd"
	"berth/internal/backoff"
	"berth/internal/heaptrim"
	"berth/internal/mailbox"
	"berth/podconfig"
	"berth/runtime"
)

func (a *agent) serve(ctx context.Context) (err error) {
	options := a.sourceOptions()
	options.ManifestPath, options.RescanInterval = a.ManifestPath, a.FileFrequency
	options.URL, options.URLHeader, options.PollInterval = a.ManifestURL, a.URLHeader, a.HTTPFrequency
	pods, update := podaccess.Pods{Store: a.status, Runtime: a.backend, Connected: a.manager.Connected()}, a.manager.Update
	var cluster *member
	if a.Kubeconfig != "" {
		if cluster, err = a.newMember(ctx, pods); err != nil {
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
	listener, err := a.listen(ctx, a.StatusAddr, "--status-addr")
	if err != nil {
		return err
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
	if systemd.Supervised() {
		systemd := systemd.Notifier{Changes: a.status.Changes(), Headline: a.status.Headline, Loops: a.loops, Log: a.log}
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
			ctx, cancel := context.WithTimeout(ctx, imageCallTimeout)
			defer cancel()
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
	outdated := mailbox.NewSignal()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { a.network.Watch(ctx, outdated.Notify) })
	watching.Go(func() { a.network.FollowClashes(ctx, a.manager.Reconsider) })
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
		if loop.Wait(ctx, outdated, wait) != nil {
			return
		}
	}
}
