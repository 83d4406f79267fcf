package app

import (
	"os"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/network/clusternet"
	"berth/internal/helper/names"
	"berth/status"
)

func (a *agent) newClusterNet() *clusternet.Member {
	return clusternet.New(clusternet.Options{
		Settings:          a.ClusterNetwork,
		Client:            a.client,
		Network:           a.network,
		Policies:          a.policies,
		Ingresses:         a.ingress.cluster,
		Node:              a.NodeName,
		Standalone:        a.PodCIDR,
		AgentPort:         a.Port,
		StatePath:         clusterNetPath(a.Root),
		KeyPath:           wireGuardKeyPath(a.Root),
		FixedAddress:      a.NodeIP.IsValid(),
		Resync:            a.Resync,
		ResolvConf:        a.ResolvConf,
		Helper:            a.helper.Names(names.Cluster),
		LocalPorts:        a.localNet.Ports,
		Health:            func(problem error) bool { return a.status.SetHealth("services", problem) },
		PeersProblem:      a.reportImpairment(status.NoPathToPeers(), "pod traffic does not reach every node"),
		CNIProblem:        a.reportImpairment(status.NoCNIConfiguration(), "assigned pods wait for the cluster's network"),
		EncryptionProblem: a.reportImpairment(status.NoWireGuard(), "the node is cut off from the others, as it cannot encrypt"),
		Warn: func(service *v1.Service, reason, message string) {
			about := &v1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID}
			a.status.Record(status.Event{Other: about, Type: v1.EventTypeWarning, Reason: reason, Message: message})
		},
		Log:   a.log,
		Loops: a.loops,
	})
}

func (a *agent) reportImpairment(impairment status.Impairment, warning string) func(error) {
	return func(problem error) {
		if a.status.SetImpairment(impairment, problem) && problem != nil {
			a.log.Warn(warning, "error", problem)
		}
	}
}

// dismantleClusterNet leaves the kernel alone unless this agent has been in a cluster, as another on the machine may be.
func (a *agent) dismantleClusterNet() error {
	if _, err := os.Stat(clusterNetPath(a.Root)); err != nil && a.Kubeconfig == "" {
		return nil
	}
	return clusternet.Dismantle(clusterNetPath(a.Root), wireGuardKeyPath(a.Root))
}

// skipDrains is for a command that tells the control plane nothing, where waiting to leave the Services would only use up the grace period.
func (a *agent) skipDrains() {
	if a.clusterNet != nil {
		a.clusterNet.DrainTimeout = 0
	}
}
