package hostports

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/firewall"
)

func table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "berth-ports"}
}

func portsChain() *nftables.Chain { return &nftables.Chain{Table: table(), Name: "ports"} }

func (f forwarding) protocol() byte {
	switch f.Protocol {
	case v1.ProtocolUDP:
		return unix.IPPROTO_UDP
	case v1.ProtocolSCTP:
		return unix.IPPROTO_SCTP
	}
	return unix.IPPROTO_TCP
}

// portRule is a rule of the chain of ports. Its comment says all that it does, so that it can be compared with the kernel's.
type portRule struct {
	rule    firewall.Rule
	comment []byte
}

// rules is pure. held are the addresses at which programs of the machine listen on the port.
func (f forwarding) rules(held []netip.Addr) (rules []portRule) {
	var port firewall.Rule
	if !f.From.Addr().IsUnspecified() {
		port = firewall.Within(firewall.Destination, firewall.Only(f.From.Addr()))
	}
	port = slices.Concat(port, firewall.ProtocolIs(f.protocol()), firewall.PortIs(f.From.Port()))
	add := func(what string, phrases ...firewall.Rule) {
		comment := userdata.AppendString(nil, userdata.TypeComment, fmt.Sprintf("%s/%d %s", f.From, f.protocol(), what))
		rules = append(rules, portRule{slices.Concat(port, slices.Concat(phrases...)), comment})
	}
	// After an accept, iptables' rules still see the connection: Docker's for its published ports, but also the plugin's.
	yield, how := firewall.Verdict(expr.VerdictAccept, ""), "is left"
	if f.ByPlugin {
		yield, how = firewall.KeepDestination(), "is kept"
	}
	for i, match := range firewall.ForAListener(held) {
		if i == 0 {
			add(how+" for any listener", match, yield)
		} else {
			add(how+" for the listener on "+held[i-1].String(), match, yield)
		}
	}
	if !f.ByPlugin {
		add("to "+f.To.String(), firewall.DNAT(f.To))
	}
	return rules
}

func portRules(all []forwarding) (rules []portRule) {
	if len(all) == 0 {
		return nil
	}
	// Without the list, only the node's own connections miss a listener. A pod's start reports the failure.
	sockets, _ := listeners.List()
	for _, f := range all {
		rules = append(rules, f.rules(listeners.Addresses(f.heldBy(sockets)))...)
	}
	return rules
}

// writeTable leaves the table in place when it has no ports: its deletion would set off the checks of all who watch the firewall.
func writeTable(all []forwarding) error {
	conn, err := firewall.Connect()
	if err != nil {
		return err
	}
	conn.FlushTable(conn.AddTable(table()))
	hook := func(name string, at *nftables.ChainHook, priority *nftables.ChainPriority) *nftables.Chain {
		// After the Services' chains, and before iptables' own.
		return conn.AddChain(&nftables.Chain{Table: table(), Name: name, Type: nftables.ChainTypeNAT, Hooknum: at, Priority: nftables.ChainPriorityRef(*priority - 5)})
	}
	add := func(chain *nftables.Chain, comment []byte, phrases ...firewall.Rule) {
		conn.AddRule(&nftables.Rule{Table: table(), Chain: chain, Exprs: slices.Concat(phrases...), UserData: comment})
	}
	ports := conn.AddChain(portsChain())
	toPorts := firewall.Verdict(expr.VerdictJump, ports.Name)
	// A port on loopback is for the node alone, whatever a neighbour writes in its packets.
	add(hook("prerouting", nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest), nil, firewall.ToThisNode(), toPorts)
	add(hook("output", nftables.ChainHookOutput, nftables.ChainPriorityNATDest), nil, firewall.ToLocal(), toPorts)
	postrouting := hook("postrouting", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource)
	// A plugin also opens its link to loopback addresses, and nothing closes that when the pod has gone.
	input := conn.AddChain(&nftables.Chain{
		Table: table(), Name: "input", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter,
	})
	add(input, nil, firewall.Outside(firewall.Destination, firewall.Loopback()), firewall.Verdict(expr.VerdictAccept, ""))
	for _, harmless := range []firewall.Rule{firewall.Within(firewall.Source, firewall.Loopback()), firewall.ArrivesOn("lo"), firewall.UnderWay(), firewall.Translated()} {
		add(input, nil, harmless, firewall.Verdict(expr.VerdictAccept, ""))
	}
	add(input, nil, firewall.Verdict(expr.VerdictDrop, ""))
	for _, r := range portRules(all) {
		add(ports, r.comment, r.rule)
	}
	for i, f := range all {
		if f.ByPlugin || i > 0 && all[i-1].To.Addr() == f.To.Addr() {
			continue
		}
		// The pod would send its answer to these senders to itself.
		pod := firewall.Only(f.To.Addr())
		for _, sender := range []netip.Prefix{firewall.Loopback(), pod} {
			add(postrouting, nil, firewall.Within(firewall.Destination, pod), firewall.Within(firewall.Source, sender), firewall.Translated(), firewall.Rule{&expr.Masq{}})
		}
	}
	if err := firewall.Commit(conn); err != nil {
		return fmt.Errorf("cannot write the nftables table %s: %w; host ports need a kernel with nf_tables, nft_nat, nft_masq, nft_fib and nft_socket", table().Name, err)
	}
	return nil
}

func tableHolds(wanted []portRule) bool {
	// This fails if there is no table, which holds no ports.
	rules, _ := new(nftables.Conn).GetRules(table(), portsChain())
	return slices.EqualFunc(rules, wanted, func(rule *nftables.Rule, r portRule) bool { return slices.Equal(rule.UserData, r.comment) })
}

// forgetFlows drops the UDP flows to ports that have changed. One that stays busy would otherwise keep its old way for ever.
func forgetFlows(changed []forwarding) error {
	filter := flowsTo{forwardings: slices.DeleteFunc(slices.Clone(changed), func(f forwarding) bool { return f.Protocol != v1.ProtocolUDP })}
	if len(filter.forwardings) == 0 {
		return nil
	}
	var err error
	if filter.local, err = netlink.AddrList(nil, netlink.FAMILY_V4); err == nil {
		_, err = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter)
	}
	if err != nil {
		return fmt.Errorf("cannot clear the UDP flows to a host port: %w", err)
	}
	return nil
}

type flowsTo struct {
	forwardings []forwarding
	local       []netlink.Addr
}

// MatchConntrackFlow leaves alone a flow to the same port of another machine.
func (t flowsTo) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	to := flow.Forward
	toNode := to.DstIP.IsLoopback() || slices.ContainsFunc(t.local, func(address netlink.Addr) bool { return address.IP.Equal(to.DstIP) })
	return to.Protocol == unix.IPPROTO_UDP && toNode && slices.ContainsFunc(t.forwardings, func(f forwarding) bool {
		return f.From.Port() == to.DstPort && (f.From.Addr().IsUnspecified() || to.DstIP.Equal(f.From.Addr().AsSlice()))
	})
}
