package podnet

import (
	"slices"
	"strings"
	"testing"
)

func TestBerthsJumpsComeAfterAllButThePolicy(t *testing.T) {
	chain := forwardChain{bridgeChain, []string{"-j ACCEPT"}}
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
		table := filterTable{"FORWARD": c.forward, bridgeChain: {"-m comment --comment " + chain.stamp() + " -j ACCEPT"}}
		if got := table.plan([]forwardChain{chain}); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOnlyDockersBridgesAreClosedToPods(t *testing.T) {
	links := []machineLink{{name: "br-lan", bridge: true}, {name: "br-0123456789ab", bridge: true}, {name: "eth0"}}
	rules := strings.Join(outbound(links, []string{"-o backend -j DOCKER", "-o docker0 -j DOCKER", "-o eth0 -j DOCKER-USER"}).rules, "\n")
	if want := "-o backend -j DROP\n-o br-lan -j ACCEPT\n-o docker+ -j DROP\n-o br-+ -j DROP\n"; !strings.Contains(rules, want) || strings.Contains(rules, "eth0") {
		t.Errorf("got:\n%s", rules)
	}
}

func TestOnlyLinksThatLeadOutwardAreClosedToRouting(t *testing.T) {
	got := routing([]machineLink{{name: "eth0"}, {name: "br0", bridge: true, outward: true}, {name: "virbr0", bridge: true}}).rules[1:]
	if want := []string{"-i eth0 -j DROP", "-i br0 ! -o br0 -j DROP"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
