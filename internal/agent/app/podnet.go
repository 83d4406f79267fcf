package app

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"berth/internal/agent/network/podnet"
	"berth/internal/agent/settings"
	"berth/internal/backoff"
	"berth/internal/mailbox"
	"berth/status"
)

const (
	// networkHealth names the pod network on /healthz.
	networkHealth = "network"
	// networkCheckTimeout lets every call to iptables wait for another program's lock.
	networkCheckTimeout = 10 * time.Minute
)

func newPodNetwork(s settings.Settings, log *slog.Logger) *podnet.Network {
	return podnet.New(podnet.Options{
		Node:       s.NodeName,
		Root:       s.Root,
		ConfDir:    s.CNIConfDir,
		BinDirs:    s.CNIBinDirs,
		StateDir:   cniStateDir,
		RunDir:     runDir,
		PodCIDR:    s.PodCIDR,
		AccessFrom: s.PodAccessFrom,
		Log:        log,
	})
}

// checkNetwork keeps the pod network's rules in force, and its health current, until ctx ends.
func (a *agent) checkNetwork(ctx context.Context) {
	loop := a.loops.Add("pod network", networkCheckTimeout)
	defer loop.Leave()
	outdated := mailbox.NewSignal()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { a.network.Watch(ctx, outdated.Notify) })
	watching.Go(func() { a.network.FollowConflicts(ctx, a.manager.Reconsider) })
	retry := backoff.Policy{Start: time.Second, Max: a.Resync}
	reportFirewalld := a.reportImpairment(status.FirewalldRejects(), "firewalld does not let pod traffic pass")
	// A machine without firewalld gets no line about it.
	failures, rejected := 0, false
	for {
		err := a.network.Check()
		if a.status.SetHealth(networkHealth, err) && err != nil {
			a.log.Warn("the pod network is not ready", "error", err)
		}
		if problem := a.network.FirewalldProblem(); problem != nil || rejected {
			reportFirewalld(problem)
			rejected = true
		}
		wait := a.Resync
		if err != nil {
			failures++
			wait = retry.Delay(failures)
		} else {
			failures = 0
		}
		if loop.Wait(ctx, outdated, wait) != nil {
			return
		}
	}
}
