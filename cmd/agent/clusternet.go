package main

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/volume"
	"berth/status"
)

func (a *agent) clusterNetState() string { return filepath.Join(a.Root, "sources", "network.json") }

func (a *agent) newClusterNet() *clusternet.Member {
	return clusternet.New(clusternet.Options{
		Settings: a.ClusterNetwork, Client: a.client, Network: a.network, Node: a.NodeName, Standalone: a.PodCIDR,
		StatePath: a.clusterNetState(), Resync: a.Resync, Log: a.log, Loops: a.loops,
		Upstreams: func() []netip.AddrPort { return volume.NameServers(a.ResolvConf) },
		HasPod: func(address netip.Addr) bool {
			return slices.ContainsFunc(a.status.Pods(), func(pod *v1.Pod) bool { return pod.Status.PodIP == address.String() })
		},
		Changed: func() {
			// The stored state is read before there is a manager.
			if a.manager != nil {
				a.manager.Reconsider()
			}
		},
		Health: func(problem error) bool { return a.status.SetHealth("services", problem) },
		Warn: func(service *v1.Service, reason, message string) {
			a.status.Record(status.Event{Service: service, Type: v1.EventTypeWarning, Reason: reason, Message: message})
		},
	})
}

// dismantleClusterNet leaves the kernel alone unless this agent has been in a cluster, as another on the machine may be.
func (a *agent) dismantleClusterNet() error {
	if _, err := os.Stat(a.clusterNetState()); err != nil && a.Kubeconfig == "" {
		return nil
	}
	return clusternet.Dismantle(a.clusterNetState())
}
