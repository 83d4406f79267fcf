package app

import (
	"net/netip"
	"os"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/volume"
	"berth/status"
)

func (a *agent) newClusterNet() *clusternet.Member {
	return clusternet.New(clusternet.Options{
		Settings:   a.ClusterNetwork,
		Client:     a.client,
		Network:    a.network,
		Node:       a.NodeName,
		Standalone: a.PodCIDR,
		StatePath:  clusterNetPath(a.Root),
		Resync:     a.Resync,
		Upstreams:  func() []netip.AddrPort { return volume.NameServers(a.ResolvConf) },
		HasPod: func(address netip.Addr) bool {
			return slices.ContainsFunc(a.status.Pods(), func(pod *v1.Pod) bool { return pod.Status.PodIP == address.String() })
		},
		Health: func(problem error) bool { return a.status.SetHealth("services", problem) },
		Warn: func(service *v1.Service, reason, message string) {
			a.status.Record(status.Event{Service: service, Type: v1.EventTypeWarning, Reason: reason, Message: message})
		},
		Log:   a.log,
		Loops: a.loops,
	})
}

// dismantleClusterNet leaves the kernel alone unless this agent has been in a cluster, as another on the machine may be.
func (a *agent) dismantleClusterNet() error {
	if _, err := os.Stat(clusterNetPath(a.Root)); err != nil && a.Kubeconfig == "" {
		return nil
	}
	return clusternet.Dismantle(clusterNetPath(a.Root))
}

// skipDrains is for a command that tells the control plane nothing, where waiting to leave the Services would only use up the grace period.
func (a *agent) skipDrains() {
	if a.clusterNet != nil {
		a.clusterNet.DrainTimeout = 0
	}
}
