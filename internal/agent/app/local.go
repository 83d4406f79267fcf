package app

import (
	"context"
	"errors"

	"berth/internal/agent/localplane"
	"berth/internal/agent/localplane/store"
	"berth/internal/agent/network/localnet"
	"berth/internal/helper/names"
	"berth/internal/usage"
	"berth/podconfig"
	"berth/status"
	"berth/status/localsync"
	"berth/status/workloads"
)

// addLocalParts makes those that run the workloads of the manifests. They do nothing until there is one.
func (a *agent) addLocalParts() {
	a.localNet = localnet.New(localnet.Options{
		Settings:     a.LocalNetwork,
		Pod:          a.network,
		Routes:       a.ingress.local,
		Node:         a.NodeName,
		NodeIP:       a.address.String,
		Domain:       a.ClusterNetwork.Domain,
		DrainTimeout: a.ClusterNetwork.DrainTimeout,
		Resync:       a.Resync,
		ResolvConf:   a.ResolvConf,
		Helper:       a.helper.Names(names.Local),
		Health:       func(problem error) bool { return a.status.SetImpairment(status.LocalServicesFail(), problem) },
		Changed: func() {
			a.resolver.Touch()
			a.manager.Reconsider()
		},
		Log:   a.log,
		Loops: a.loops,
	})
	a.localStatus = localsync.New(a.status, a.log)
	a.localPlane = localplane.New(localplane.Options{
		Node:         a.node,
		Address:      a.localNet.Address,
		IngressState: a.ingress.nodeState,
		ACME:         a.ACME,
		ServiceIPs:   a.LocalNetwork.Services,
		Files:        workloadFiles(a.Root, a.NodeName),
		Usage:        func(ctx context.Context, _ string) (usage.Report, error) { return a.stats.Usage(ctx) },
		Subscribe: func(objects *store.Store) {
			a.localNet.Follow(objects.State)
			a.policies.FollowLocal(objects.State)
			a.localStatus.Subscribe(objects)
		},
		Started: func() {
			a.localNet.Start()
			a.localStatus.Start()
		},
		Health: func(problem error) bool { return a.status.SetImpairment(status.WorkloadsUnsaved(), problem) },
		Log:    a.log,
	})
}

func (a *agent) newReporter(sources *podconfig.Sources) workloads.Reporter {
	return workloads.Reporter{
		Status:           a.status,
		Plane:            a.localPlane,
		Sources:          sources.Reports,
		Desired:          sources.State,
		Conflict:         a.localNet.Conflict,
		WhyUnfenced:      a.policies.WhyUnfenced,
		LocalIngresses:   a.ingress.local.Reports,
		ClusterIngresses: a.ingress.clusterReports,
		Address:          a.localNet.Address,
		Domain:           a.ClusterNetwork.Domain,
	}
}

// localComponents stop in reverse, so the pods' last status is stored.
func (a *agent) localComponents() []component {
	return []component{
		{name: "workload controllers", run: infallible(a.localPlane.Run)},
		{name: "workloads' status", run: infallible(a.localStatus.Run)},
		{name: "workloads' network", run: infallible(a.localNet.Run)},
		{name: "workloads' volume keeper", run: infallible(a.volumes.Local.Run)},
	}
}

func (a *agent) settleLocalParts(ctx context.Context) error {
	a.localPlane.Settle()
	return errors.Join(a.volumes.Local.MarkOrphans(ctx), a.localNet.AwaitRules(ctx), a.ingress.local.Flush(), a.policies.AwaitRules(ctx))
}

// dismantleLocalParts leaves the kernel alone unless this agent has had workloads, as another on the machine may have.
func (a *agent) dismantleLocalParts() error {
	files := workloadFiles(a.Root, a.NodeName)
	if !files.Exist() {
		return nil
	}
	if err := localnet.Dismantle(); err != nil {
		return err
	}
	return files.Remove()
}
