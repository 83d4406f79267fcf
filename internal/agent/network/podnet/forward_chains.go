package podnet

import (
	"fmt"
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

const knownConnection = "-m conntrack --ctstate RELATED,ESTABLISHED,DNAT"

// forwardChain is a chain of the table filter.
type forwardChain struct {
	name  string
	rules []string
}

func bridgeForwarding(allowed []netip.Prefix) forwardChain {
	rules := []string{"-o " + BridgeName + " " + knownConnection + " -j ACCEPT"}
	for _, source := range allowed {
		rules = append(rules, fmt.Sprintf("-s %s -o %s -j ACCEPT", source, BridgeName))
	}
	return forwardChain{bridgeChain, append(rules, "-i "+BridgeName+" -j "+outboundChain)}
}

// forwarding leaves it to the guard's table who may reach a pod, as that has the nodes' addresses.
func (c Cluster) forwarding(builtIn bool, allowed []netip.Prefix) forwardChain {
	rules := []string{
		// A connection from before an upgrade has no label.
		"-m conntrack --ctstate RELATED,ESTABLISHED -m conntrack --ctstate DNAT -j ACCEPT",
		fmt.Sprintf("-m connlabel --label %d -j ACCEPT", firewall.Service),
	}
	if builtIn && c.Own.IsValid() {
		rules = append(rules, fmt.Sprintf("-d %s -o veth+ -j ACCEPT", c.Own), fmt.Sprintf("-s %s -i veth+ -j %s", c.Own, outboundChain))
		// Such a sender may have one route for the pods of all nodes.
		for _, source := range allowed {
			rules = append(rules, fmt.Sprintf("-s %s -d %s -j ACCEPT", source, c.Pods))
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
	rules := []string{knownConnection + " -j ACCEPT"}
	// Docker names the bridges of its own accord docker0 and br-ID. Its rules give away any other.
	ofDocker := regexp.MustCompile(`^-o ([\w.-]+) -j DOCKER$`)
	for _, rule := range forward {
		if match := ofDocker.FindStringSubmatch(rule); match != nil && !hasDockersName(match[1]) {
			rules = append(rules, "-o "+match[1]+" -j DROP")
		}
	}
	for _, link := range links {
		if strings.HasPrefix(link.name, "br-") && !hasDockersName(link.name) {
			rules = append(rules, "-o "+link.name+" -j ACCEPT")
		}
	}
	// Docker keeps its networks from each other whatever the policy. The others leave that to the policy.
	rules = append(rules, "-o docker+ -j DROP", "-o br-+ -j DROP")
	for _, prefix := range []string{"podman", "cni-podman", "nerdctl", "virbr", "lxcbr", "lxdbr", "incusbr"} {
		rules = append(rules, "-o "+prefix+"+ -j RETURN")
	}
	return forwardChain{outboundChain, append(rules, "-j ACCEPT")}
}

func hasDockersName(link string) bool {
	return regexp.MustCompile(`^(docker.*|br-[0-9a-f]{12})$`).MatchString(link)
}

// routing keeps a machine that forwarded nothing before Berth came from being a router for its neighbours.
func routing(links []machineLink) forwardChain {
	rules := []string{knownConnection + " -j RETURN"}
	for _, link := range links {
		switch {
		case !link.bridge:
			rules = append(rules, "-i "+link.name+" -j DROP")
		case link.outward:
			// With br_netfilter, what merely crosses the bridge comes here too.
			rules = append(rules, fmt.Sprintf("-i %s ! -o %[1]s -j DROP", link.name))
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
