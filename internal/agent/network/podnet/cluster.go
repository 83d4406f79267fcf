package podnet

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/firewall"
)

// Cluster is the node's place in a cluster whose network Berth runs.
type Cluster struct {
	// Own is the node's range, if it has one yet, and Pods that of all nodes.
	Own, Pods netip.Prefix
	MTU       int
	// DNS is the node's name server.
	DNS       netip.AddrPort
	DrainPort uint16
	// AgentPort is 0 if the agent has none.
	AgentPort uint16
	// WireGuardPort is 0 unless the cluster encrypts.
	WireGuardPort uint16
}

// SetCluster has later pods join the cluster's network, unless there is a CNI configuration. Check sets the rules for it.
func (n *Network) SetCluster(cluster Cluster) {
	n.cluster.Store(&cluster)
	n.localAddressesChanged.Notify()
}

// KeepAddresses keeps each address by which the cluster lists a pod for that pod, as after a reboot.
// While the control plane is away, no node would hear of a change.
func (n *Network) KeepAddresses(listed func() map[netip.Addr]types.NamespacedName) {
	n.listed.Store(&listed)
}

func (n *Network) listedAddresses() map[netip.Addr]types.NamespacedName {
	if listed := n.listed.Load(); listed != nil {
		return (*listed)()
	}
	return nil
}

// Berth's chains outside FORWARD. iptables' own jump to them first.
const (
	inputChain       = "BERTH-INPUT"
	postroutingChain = "BERTH-POSTROUTING"
)

func (n needs) inputRules() []firewall.Rule {
	var rules []firewall.Rule
	for _, server := range n.nameServers() {
		rules = append(rules, firewall.When(firewall.To(firewall.Only(server)), firewall.ConnectionIs(firewall.Translated)).Then(firewall.Accept()))
	}
	if len(n.routedRanges()) > 0 {
		rules = append(rules, closeLoopback(podLinks))
	}
	return rules
}

// nodeChain comes last in INPUT, and so overrules only its policy.
const nodeChain = "BERTH-NODE"

func nodeInput() forwardChain {
	return forwardChain{nodeChain, []firewall.Rule{
		firewall.AcceptWhen(firewall.HasLabel(firewall.LabelNode)),
		// The Service's pod is on the host's network.
		firewall.AcceptWhen(firewall.HasLabel(firewall.LabelService)),
	}}
}

func (n needs) masqueradeRules() (rules []firewall.Rule) {
	for _, own := range n.routedRanges() {
		// Every node has the local range, so no other could answer a pod in it.
		peers := own
		if own == n.cluster.Own {
			peers = n.cluster.Pods
		}
		rules = append(rules, firewall.When(firewall.From(own), firewall.NotTo(peers)).Then(firewall.MasqueradeRandomly()))
	}
	return rules
}
