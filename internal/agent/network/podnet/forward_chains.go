package podnet

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"berth/internal/agent/network/firewall"
)

// Only iptables' own tables can overrule a DROP policy, such as Docker's. Berth's chains come last in FORWARD, so that
// they overrule nothing else: every rule of the administrator and of other engines has seen a packet before.
const (
	bridgeChain   = "BERTH-BRIDGE"
	clusterChain  = "BERTH-FORWARD"
	outboundChain = "BERTH-OUTBOUND"
	routingChain  = "BERTH-ROUTING"
)

const (
	knownConnection = firewall.UnderWay | firewall.Translated
	// podLinks are the node's ends of routed pods' links.
	podLinks = "veth+"
)

// forwardChain is a chain of the table filter.
type forwardChain struct {
	name  string
	rules []firewall.Rule
}

func bridgeForwarding(allowed []netip.Prefix) forwardChain {
	rules := []firewall.Rule{firewall.AcceptWhen(firewall.LeavesBy(BridgeName), firewall.ConnectionIs(knownConnection))}
	for _, source := range allowed {
		rules = append(rules, firewall.AcceptWhen(firewall.From(source), firewall.LeavesBy(BridgeName)))
	}
	return forwardChain{bridgeChain, append(rules, firewall.When(firewall.ArrivesOn(BridgeName)).Then(firewall.Jump(outboundChain)))}
}

// forwarding leaves it to the isolation table who may reach a pod, as that has the nodes' addresses.
func (n needs) forwarding(allowed []netip.Prefix) forwardChain {
	rules := []firewall.Rule{
		// A connection from before an upgrade has no label.
		firewall.AcceptWhen(firewall.ConnectionIs(firewall.UnderWay), firewall.ConnectionIs(firewall.Translated)),
		firewall.AcceptWhen(firewall.HasLabel(firewall.LabelService)),
	}
	for _, own := range n.routedRanges() {
		rules = append(rules,
			firewall.AcceptWhen(firewall.To(own), firewall.LeavesBy(podLinks)),
			firewall.When(firewall.From(own), firewall.ArrivesOn(podLinks)).Then(firewall.Jump(outboundChain)))
	}
	if n.builtIn && n.cluster.Own.IsValid() {
		// Such a sender may have one route for the pods of all nodes.
		for _, source := range allowed {
			rules = append(rules, firewall.AcceptWhen(firewall.From(source), firewall.To(n.cluster.Pods)))
		}
	}
	return forwardChain{clusterChain, rules}
}

// machineLink is a link that is neither Berth's nor a container's.
type machineLink struct {
	name   string
	bridge bool
	// outward is false for a bridge that has only containers and virtual machines on it.
	outward bool
}

// outbound lets pods go anywhere but into the private networks of other engines.
// These are known by their links' names, so that the rules also hold for one that is made while the agent is down.
func outbound(links []machineLink, forward []string) forwardChain {
	rules := []firewall.Rule{firewall.AcceptWhen(firewall.ConnectionIs(knownConnection))}
	// Docker names the bridges of its own accord docker0 and br-ID. Its rules give away any other.
	ofDocker := regexp.MustCompile(`^-o (\S+) -j DOCKER$`)
	for _, rule := range forward {
		if match := ofDocker.FindStringSubmatch(rule); match != nil && firewall.IsPlainLink(match[1]) && !hasDockersName(match[1]) {
			rules = append(rules, firewall.DropWhen(firewall.LeavesBy(match[1])))
		}
	}
	for _, link := range links {
		if strings.HasPrefix(link.name, "br-") && !hasDockersName(link.name) {
			rules = append(rules, firewall.AcceptWhen(firewall.LeavesBy(link.name)))
		}
	}
	// Docker keeps its networks from each other whatever the policy. The others leave that to the policy.
	rules = append(rules, firewall.DropWhen(firewall.LeavesBy("docker+")), firewall.DropWhen(firewall.LeavesBy("br-+")))
	for _, prefix := range []string{"podman", "cni-podman", "nerdctl", "virbr", "lxcbr", "lxdbr", "incusbr"} {
		rules = append(rules, firewall.When(firewall.LeavesBy(prefix+"+")).Then(firewall.Return()))
	}
	return forwardChain{outboundChain, append(rules, firewall.AcceptWhen())}
}

func hasDockersName(link string) bool {
	return regexp.MustCompile(`^(docker.*|br-[0-9a-f]{12})$`).MatchString(link)
}

// routing keeps a machine that forwarded nothing before Berth came from being a router for its neighbours.
func routing(links []machineLink) forwardChain {
	rules := []firewall.Rule{firewall.When(firewall.ConnectionIs(knownConnection)).Then(firewall.Return())}
	for _, link := range links {
		switch {
		case !link.bridge:
			rules = append(rules, firewall.DropWhen(firewall.ArrivesOn(link.name)))
		case link.outward:
			// With br_netfilter, what merely crosses the bridge comes here too.
			rules = append(rules, firewall.DropWhen(firewall.ArrivesOn(link.name), firewall.DoesNotLeaveBy(link.name)))
		}
	}
	return forwardChain{routingChain, rules}
}

// hookedChains are those to which FORWARD jumps, in their order.
func hookedChains() []string { return []string{bridgeChain, clusterChain, routingChain} }

func isOwnJump(rule string) bool {
	target, isJump := strings.CutPrefix(rule, "-j ")
	return isJump && slices.Contains(hookedChains(), target)
}
