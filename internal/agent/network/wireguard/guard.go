package wireguard

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
)

func guardTable() firewall.Table {
	return firewall.Table{Family: firewall.IPv4, Name: "berth-guard-wireguard"}
}

const (
	remotePodSet = "remote-pods"
	nodeSet      = "nodes"

	// clearChain accepts what may stay outside WireGuard, and returns with the rest.
	clearChain = "clear-ports"
	// refuseChain drops what should have been inside.
	refuseChain = "refuse"
	steerChain  = "steer"

	// steerMark tells the routing rules what only the firewall knows. A packet has it from before its routing until right after.
	steerMark = 0x1000
	// beforeMangle comes before any other program's look at a mark.
	beforeMangle = 200
)

// encryptedProtocols are named one by one. A routing rule for all would also be asked about ARP, which a strict rp_filter then drops.
func encryptedProtocols() []byte {
	return []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_SCTP}
}

// clearPort is one whose traffic, in either direction, stays outside WireGuard.
type clearPort struct {
	protocol byte
	number   uint16
}

func (l Layout) clearPorts() []clearPort {
	ports := []clearPort{{unix.IPPROTO_UDP, l.Port}}
	for _, number := range l.ClearPorts {
		ports = append(ports, clearPort{unix.IPPROTO_TCP, number})
	}
	return ports
}

// guard is pure.
func (p plan) guard() firewall.Contents {
	var clear []firewall.Rule
	for _, port := range p.clearPorts() {
		protocol := firewall.ProtocolIs(port.protocol)
		clear = append(clear, firewall.AcceptWhen(protocol, firewall.PortIs(port.number)), firewall.AcceptWhen(protocol, firewall.SourcePortIs(port.number)))
	}
	refuse := []firewall.Rule{firewall.Always(firewall.Jump(clearChain))}
	for _, protocol := range encryptedProtocols() {
		refuse = append(refuse, firewall.DropWhen(firewall.ProtocolIs(protocol)))
	}
	return firewall.Contents{
		Table: guardTable(),
		Sets:  map[string][]netip.Prefix{remotePodSet: p.ranges, nodeSet: p.addresses},
		Chains: []firewall.Chain{
			{Name: clearChain, Rules: clear},
			{Name: refuseChain, Rules: refuse},
			{Name: steerChain, Rules: steerRules()},
			{Name: "arriving", Hook: firewall.FilterPrerouting, Rules: p.arrivingRules()},
			{Name: "routed", Hook: firewall.FilterForward, Ahead: beforeMangle, Rules: []firewall.Rule{
				firewall.When(firewall.HasLabel(firewall.LabelEncrypted), toNode()).Then(firewall.ClearMark(steerMark)),
			}},
			{Name: "leaving", Hook: firewall.FilterPostrouting, Rules: p.leavingRules()},
			{Name: "masquerade", Hook: firewall.NATPostrouting, Rules: p.masqueradeRules()},
		},
	}
}

func toNode() firewall.Match { return firewall.In(firewall.Destination, nodeSet) }

// ownAddress matches nothing of another machine while the node has none.
func (p plan) ownAddress() netip.Prefix {
	if !p.Self.Address.IsValid() {
		return firewall.IPv4.Loopback()
	}
	return firewall.Only(p.Self.Address)
}

func (p plan) arrivingRules() []firewall.Rule {
	udp, inside, fromNode := firewall.ProtocolIs(unix.IPPROTO_UDP), firewall.ArrivesOn(LinkName), firewall.In(firewall.Source, nodeSet)
	// The label takes a connection past a policy of INPUT, such as ufw's.
	admit := firewall.SetLabel(firewall.LabelNode)
	return []firewall.Rule{
		firewall.AcceptWhen(firewall.ArrivesOn("lo")),
		// A node behind NAT comes from any address. WireGuard answers no stranger.
		firewall.When(udp, firewall.PortIs(p.Port), firewall.ToLocal()).Then(admit, firewall.Accept()),
		firewall.When(inside, udp, firewall.PortIs(p.DrainPort), firewall.ToLocal()).Then(admit),
		firewall.When(inside).Then(firewall.SetLabel(firewall.LabelEncrypted), firewall.Goto(steerChain)),
		firewall.DropWhen(firewall.In(firewall.Source, remotePodSet)),
		firewall.DropWhen(fromNode, firewall.To(p.Pods)),
		firewall.When(fromNode, firewall.To(p.ownAddress())).Then(firewall.Goto(refuseChain)),
		firewall.When(toNode()).Then(firewall.Goto(steerChain)),
	}
}

// steerRules concern what the node forwards to another node's address, as for a Service whose pod is on that host's network.
// They leave out the answers to a connection that came in clear: the node may be the other's way to the internet.
func steerRules() []firewall.Rule {
	encrypted := firewall.When(firewall.HasLabel(firewall.LabelEncrypted), toNode())
	return []firewall.Rule{
		encrypted.Then(firewall.SetMark(steerMark), firewall.Accept()),
		firewall.Always(firewall.Jump(clearChain)),
		firewall.When(firewall.ConnectionIs(firewall.New), toNode()).Then(firewall.SetLabel(firewall.LabelEncrypted), firewall.SetMark(steerMark)),
	}
}

func (p plan) leavingRules() []firewall.Rule {
	refuse := firewall.Goto(refuseChain)
	return []firewall.Rule{
		firewall.AcceptWhen(firewall.LeavesBy(LinkName)),
		firewall.AcceptWhen(firewall.LeavesBy("lo")),
		firewall.DropWhen(firewall.In(firewall.Destination, remotePodSet)),
		firewall.DropWhen(toNode(), firewall.From(p.Pods)),
		firewall.When(toNode(), firewall.From(p.ownAddress())).Then(refuse),
		firewall.When(toNode(), firewall.HasLabel(firewall.LabelEncrypted)).Then(refuse),
		firewall.When(toNode(), firewall.HasLabel(firewall.LabelService)).Then(refuse),
	}
}

// masqueradeRules give a sender an address that the peers allow this node.
func (p plan) masqueradeRules() []firewall.Rule {
	foreign := firewall.When(firewall.LeavesBy(LinkName), firewall.NotFrom(p.Pods))
	if !p.sharesAddress {
		foreign = foreign.And(firewall.NotFrom(p.ownAddress()))
	}
	return []firewall.Rule{foreign.Then(firewall.MasqueradeRandomly())}
}
