package podnet

import (
	"slices"
	"testing"

	"berth/internal/agent/network/firewall"
)

func TestBerthsJumpsComeAfterAllButThePolicy(t *testing.T) {
	const jump, remove, add = "-j BERTH-BRIDGE", "-D FORWARD -j BERTH-BRIDGE", "-A FORWARD -j BERTH-BRIDGE"
	for name, c := range map[string]struct{ forward, want []string }{
		"an empty chain":        {nil, []string{add}},
		"in place":              {[]string{"-j DOCKER-USER", jump}, nil},
		"a later rule":          {[]string{jump, "-d 192.0.2.9/32 -j DROP"}, []string{remove, add}},
		"a policy as a rule":    {[]string{"-j DOCKER-USER", "-j REJECT --reject-with icmp-host-prohibited"}, []string{"-I FORWARD 2 " + jump}},
		"before such a policy":  {[]string{jump, "-j DROP", "-i docker0 -o docker0 -j ACCEPT"}, nil},
		"a DROP ahead of rules": {[]string{"-j DROP", "-j DOCKER-USER", jump}, nil},
		"another agent's":       {[]string{"-j BERTH-ROUTING"}, []string{"-D FORWARD -j BERTH-ROUTING", add, "-A FORWARD -j BERTH-ROUTING"}},
		"the first release's": {
			[]string{"-i berth0 -m comment --comment berth -j ACCEPT", "-i berth0 -j ACCEPT"},
			[]string{"-D FORWARD -i berth0 -m comment --comment berth -j ACCEPT", add},
		},
	} {
		changes := firewall.Listing{Rules: map[string][]string{"FORWARD": c.forward, bridgeChain: nil}}.Begin()
		planForwarding(changes, c.forward, []forwardChain{{name: bridgeChain}})
		if got, err := changes.Script(); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestOnlyDockersBridgesAreClosedToPods(t *testing.T) {
	links := []machineLink{{name: "br-lan", bridge: true}, {name: "br-0123456789ab", bridge: true}, {name: "eth0"}}
	rules := outbound(links, []string{"-o backend -j DOCKER", "-o docker0 -j DOCKER", "-o eth0 -j DOCKER-USER"}).rules
	leavesBy := firewall.LeavesBy
	want := []firewall.Rule{firewall.DropWhen(leavesBy("backend")), firewall.AcceptWhen(leavesBy("br-lan")), firewall.DropWhen(leavesBy("docker+")), firewall.DropWhen(leavesBy("br-+"))}
	namesEth0 := func(rule firewall.Rule) bool { return slices.Contains(rule.Matches, leavesBy("eth0")) }
	if !slices.EqualFunc(rules[1:5], want, firewall.Rule.Equal) || slices.ContainsFunc(rules, namesEth0) {
		t.Errorf("got %v", rules)
	}
}

func TestOnlyLinksThatLeadOutwardAreClosedToRouting(t *testing.T) {
	got := routing([]machineLink{{name: "eth0"}, {name: "br0", bridge: true, outward: true}, {name: "virbr0", bridge: true}}).rules[1:]
	want := []firewall.Rule{firewall.DropWhen(firewall.ArrivesOn("eth0")), firewall.DropWhen(firewall.ArrivesOn("br0"), firewall.DoesNotLeaveBy("br0"))}
	if !slices.EqualFunc(got, want, firewall.Rule.Equal) {
		t.Errorf("got %v", got)
	}
}
