package e2e

import (
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/network/firewall"
	"berth/test/framework/host"
)

// nft decodes what the kernel holds, so it is the judge of the offsets and the registers.
func TestTheSameRulesCompileForEitherFamily(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		for _, test := range []struct{ network, address, family, typeName string }{
			{"192.0.2.0/24", "192.0.2.7", "ip", "ipv4_addr"},
			{"2001:db8::/32", "2001:db8::7", "ip6", "ipv6_addr"},
		} {
			network, address := netip.MustParsePrefix(test.network), netip.MustParseAddr(test.address)
			table := firewall.Table{Family: firewall.FamilyOf(address), Name: "layer"}
			h.Must(firewall.Contents{Table: table, Sets: map[string][]netip.Prefix{"ranges": {network}}}.Write())

			services := firewall.Set{Name: "services", Key: firewall.Destination | firewall.Service}
			change := table.Begin()
			change.AddSet(services)
			change.AddSet(firewall.Set{Name: "clients", Key: firewall.Source, Kind: firewall.DynamicSet, Size: 10})
			change.AddElement(services, firewall.Element{Destination: address, Protocol: unix.IPPROTO_TCP, Port: 80})
			change.AddChain(firewall.Chain{Name: "nat", Hook: firewall.NATPrerouting, Rules: []firewall.Rule{
				firewall.When(firewall.From(network), firewall.NotTo(firewall.Only(address))).Then(firewall.Accept()),
				firewall.When(firewall.ArrivesOn("veth+"), firewall.In(firewall.Destination, "ranges")).Then(firewall.Drop()),
				firewall.When(firewall.In(services.Key, services.Name)).Then(firewall.RememberSource("clients", time.Minute)),
				firewall.When(firewall.ProtocolIs(unix.IPPROTO_TCP)).Then(firewall.DNAT(netip.AddrPortFrom(address, 8080))),
			}})
			h.Must(change.Commit())

			h.Contains(h.Run("nft", "list", "table", test.family, "layer"),
				"elements = { "+test.network+" }",
				"type "+test.typeName+" . inet_proto . inet_service",
				"elements = { "+test.address+" . tcp . 80 }",
				test.family+" saddr "+test.network+" "+test.family+" daddr != "+test.address+" accept",
				`iifname "veth*" `+test.family+" daddr @ranges drop",
				test.family+" daddr . meta l4proto . th dport @services update @clients { "+test.family+" saddr timeout 1m }",
				"dnat to "+netip.AddrPortFrom(address, 8080).String())
			h.Must(table.Remove())
		}
		host.Equal(h, "the tables that are left", h.Run("nft", "list", "tables"), "")
	})
}
