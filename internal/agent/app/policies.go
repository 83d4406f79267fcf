package app

import (
	"net/netip"
	"path/filepath"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/network/localnet"
	"berth/internal/agent/network/policies"
	"berth/internal/api/policyfeed"
	"berth/status"
)

func policyFiles(root, node string) policies.Files {
	return policies.Files{
		Stored:      filepath.Join(sourcesDir(root), "policies.json"),
		UntilReboot: runFile(node, "policies.json"),
	}
}

// addPolicies comes after the pod network and the client, and before the networks that feed it.
func (a *agent) addPolicies() {
	const underBerth = true
	a.policies = policies.New(policies.Options{
		Files:       policyFiles(a.Root, a.NodeName),
		Network:     a.network,
		Client:      a.client,
		NodeIP:      a.address.String,
		LocalPods:   a.LocalNetwork.Pods,
		NameServers: [2]netip.AddrPort{a.ClusterNetwork.NameServer(underBerth), localnet.NameServer()},
		Resync:      a.Resync,
		Health:      a.reportImpairment(status.PoliciesFail(), "NetworkPolicies are not up to date on this node"),
		Warn: func(pod *v1.Pod, reason, message string) {
			a.status.Record(status.Event{Pod: pod, Type: v1.EventTypeWarning, Reason: reason, Message: message})
		},
		Changed: func() { a.manager.Reconsider() },
		Log:     a.log,
		Loops:   a.loops,
	})
	a.network.SetFence(a.policies)
	if a.client != nil {
		metav1.SetMetaDataAnnotation(&a.node.ObjectMeta, policyfeed.Annotation, strconv.FormatBool(a.ClusterNetwork.Serves(underBerth)))
	}
}
