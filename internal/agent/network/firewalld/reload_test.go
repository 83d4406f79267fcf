package firewalld

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const permanent = "public (default)\n  interfaces: \n  sources: \n  services: dhcpv6-client ssh\n  rich rules: \n\ntrusted\n  interfaces: \n  sources: \n"

func TestWhichDifferencesAReloadWouldUndo(t *testing.T) {
	for name, c := range map[string]struct {
		old, new string
		differs  bool
	}{
		"an active zone":      {"(default)\n  interfaces: ", "(default, active)\n  interfaces: eth0 eth1", false},
		"another order":       {"dhcpv6-client ssh", "ssh dhcpv6-client", false},
		"a policy of Berth's": {"trusted\n", "berth-node (active)\n  rich rules: \n\trule accept\n\ntrusted\n", false},
		"a service":           {"ssh", "ssh http", true},
		"Podman's network":    {"trusted\n  interfaces: \n  sources: ", "trusted (active)\n  interfaces: \n  sources: 10.88.0.0/16", true},
		"a ban":               {"rich rules: \n", "rich rules: \n\trule family=\"ipv4\" source address=\"192.0.2.9\" reject\n", true},
	} {
		running := strings.Replace(permanent, c.old, c.new, 1)
		if differs := !slices.Equal(settingsIn(running), settingsIn(permanent)); differs != c.differs || running == permanent {
			t.Errorf("%s: differs is %t", name, differs)
		}
	}
	links := linksIn("public (active)\n  interfaces: eth0 eth1\n\ntrusted (active)\n  interfaces: wg0\n")
	if !maps.Equal(links, map[string]string{"eth0": "public", "eth1": "public", "wg0": "trusted"}) {
		t.Errorf("got the links %v", links)
	}
}
