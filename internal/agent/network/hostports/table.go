package hostports

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/firewall"
)

const (
	portsChain = "ports"
	// ahead puts the chains after those of the Services, and before iptables' own.
	ahead = 5
)

func table() firewall.Table { return firewall.Table{Family: firewall.IPv4, Name: "berth-ports"} }

func (f forwarding) protocol() byte {
	switch f.Protocol {
	case v1.ProtocolUDP:
		return unix.IPPROTO_UDP
	case v1.ProtocolSCTP:
		return unix.IPPROTO_SCTP
	}
	return unix.IPPROTO_TCP
}

// rules is pure. held are the addresses at which programs of the machine listen on the port.
// Each rule's comment says all that it does, so that it can be compared with the kernel's.
func (f forwarding) rules(held []netip.Addr) []firewall.Rule {
	var port firewall.Rule
	if !f.From.Addr().IsUnspecified() {
		port = firewall.When(firewall.To(firewall.Only(f.From.Addr())))
	}
	port = port.And(firewall.ProtocolIs(f.protocol()), firewall.PortIs(f.From.Port()))
	subject := fmt.Sprintf("%s/%d ", f.From, f.protocol())
	// After an accept, iptables' rules still see the connection: Docker's for its published ports, but also the plugin's.
	yield, how := firewall.Accept(), "is left"
	if f.ByPlugin {
		yield, how = firewall.KeepDestination(), "is kept"
	}
	rules := []firewall.Rule{port.And(firewall.ForAnyListener()...).Then(yield).Commented(subject + how + " for any listener")}
	for _, address := range held {
		comment := subject + how + " for the listener on " + address.String()
		rules = append(rules, port.And(firewall.ForListenerOn(address)...).Then(yield).Commented(comment))
	}
	if !f.ByPlugin {
		rules = append(rules, port.Then(firewall.DNAT(f.To)).Commented(subject+"to "+f.To.String()))
	}
	return rules
}

func portRules(all []forwarding) []firewall.Rule {
	if len(all) == 0 {
		return nil
	}
	// Without the list, only the node's own connections miss a listener. A pod's start reports the failure.
	sockets, _ := listeners.List()
	var rules []firewall.Rule
	for _, f := range all {
		rules = append(rules, f.rules(listeners.Addresses(f.heldBy(sockets)))...)
	}
	return rules
}

// hairpinRules masquerade the senders whose reply the pod would send to itself.
func hairpinRules(all []forwarding) []firewall.Rule {
	var rules []firewall.Rule
	for i, f := range all {
		if f.ByPlugin || i > 0 && all[i-1].To.Addr() == f.To.Addr() {
			continue
		}
		pod := firewall.Only(f.To.Addr())
		for _, sender := range []netip.Prefix{table().Family.Loopback(), pod} {
			rules = append(rules, firewall.When(firewall.To(pod), firewall.From(sender), firewall.ConnectionIs(firewall.Translated)).Then(firewall.Masquerade()))
		}
	}
	return rules
}

// loopbackRules keep pods from the node's loopback. A plugin opens its link to those addresses, and nothing closes that when the pod has gone.
func loopbackRules() []firewall.Rule {
	loopback := table().Family.Loopback()
	var rules []firewall.Rule
	for _, harmless := range []firewall.Match{
		firewall.NotTo(loopback),
		firewall.From(loopback),
		firewall.ArrivesOn("lo"),
		firewall.ConnectionIs(firewall.UnderWay),
		firewall.ConnectionIs(firewall.Translated),
	} {
		rules = append(rules, firewall.When(harmless).Then(firewall.Accept()))
	}
	return append(rules, firewall.Always(firewall.Drop()))
}

// writeTable leaves the table in place when it has no ports: its deletion would set off the checks of all who watch the firewall.
func writeTable(all []forwarding) error {
	toPorts := firewall.Jump(portsChain)
	// A port on loopback is for the node alone, whatever a neighbour writes in its packets.
	fromOthers := firewall.When(firewall.NotTo(table().Family.Loopback()), firewall.ToLocal()).Then(toPorts)
	fromNode := firewall.When(firewall.ToLocal()).Then(toPorts)
	contents := firewall.Contents{Table: table(), Chains: []firewall.Chain{
		{Name: portsChain, Rules: portRules(all)},
		{Name: "prerouting", Hook: firewall.NATPrerouting, Ahead: ahead, Rules: []firewall.Rule{fromOthers}},
		{Name: "output", Hook: firewall.NATOutput, Ahead: ahead, Rules: []firewall.Rule{fromNode}},
		{Name: "postrouting", Hook: firewall.NATPostrouting, Ahead: ahead, Rules: hairpinRules(all)},
		{Name: "input", Hook: firewall.FilterInput, Rules: loopbackRules()},
	}}
	if err := contents.Write(); err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; host ports need a kernel with nf_tables, nft_nat, nft_masq, nft_fib and nft_socket", table().Name, err)
	}
	return nil
}

func tableHolds(wanted []firewall.Rule) bool {
	// This fails if there is no table, which holds no ports.
	comments, _ := table().Comments(portsChain)
	return slices.EqualFunc(comments, wanted, func(comment string, rule firewall.Rule) bool { return comment == rule.Comment })
}
