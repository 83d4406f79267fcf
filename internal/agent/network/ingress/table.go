package ingress

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/routes"
	"berth/internal/helper/routing"
)

const (
	httpPort, httpsPort = 80, 443
	portsChain          = "ports"
	// behind puts the chains after those of Services, of host ports and of iptables, where Docker has its rules. All of those keep their ports.
	behind = -5
)

func table() firewall.Table { return firewall.Table{Family: firewall.IPv4, Name: "berth-ingress"} }

// forwarding leads a TCP port of the node to one of the helper.
type forwarding struct{ from, to uint16 }

func forwardingsOf(settings routing.Settings) (all []forwarding) {
	if settings.ServesIngress() {
		all = []forwarding{{httpPort, routing.HTTPPort}, {httpsPort, routing.HTTPSPort}}
	}
	for _, port := range settings.HealthChecks() {
		all = append(all, forwarding{port, routing.HealthCheckPort})
	}
	return all
}

func listeningOn(sockets []listeners.Socket, port uint16) []listeners.Socket {
	return slices.DeleteFunc(slices.Clone(sockets), func(socket listeners.Socket) bool { return socket.Address.Port() != port })
}

// contents is pure. The helper does not hold the ports itself, so a program of the machine can take them whenever it starts.
func contents(all []forwarding, sockets []listeners.Socket) firewall.Contents {
	tcp := firewall.ProtocolIs(unix.IPPROTO_TCP)
	var ports []firewall.Rule
	for _, f := range all {
		port := firewall.When(tcp, firewall.PortIs(f.from))
		ports = append(ports, port.And(firewall.ForAnyListener()...).Then(firewall.Accept()))
		for _, address := range listeners.Addresses(listeningOn(sockets, f.from)) {
			ports = append(ports, port.And(firewall.ForListenerOn(address)...).Then(firewall.Accept()))
		}
		// The label takes the connection past a policy of INPUT, such as ufw's.
		ports = append(ports, port.Then(firewall.SetLabel(firewall.LabelService), firewall.DNAT(netip.AddrPortFrom(routing.Address(), f.to))))
	}
	toPorts := firewall.Jump(portsChain)
	toHelper := firewall.When(firewall.To(firewall.Only(routing.Address())), firewall.ConnectionIs(firewall.New))
	return firewall.Contents{Table: table(), Chains: []firewall.Chain{
		{Name: portsChain, Rules: ports},
		{Name: "prerouting", Hook: firewall.NATPrerouting, Ahead: behind, Rules: []firewall.Rule{firewall.When(firewall.NotTo(firewall.IPv4.Loopback()), firewall.ToLocal()).Then(toPorts)}},
		{Name: "output", Hook: firewall.NATOutput, Ahead: behind, Rules: []firewall.Rule{firewall.When(firewall.ToLocal()).Then(toPorts)}},
		// While no helper listens, a client is not refused: it sends its first packet again, and the next helper takes that.
		{Name: "input", Hook: firewall.FilterInput, Rules: []firewall.Rule{
			toHelper.And(firewall.ConnectionIs(firewall.Translated), firewall.HasListener()).Then(firewall.Accept()),
			toHelper.Then(firewall.Drop()),
		}},
	}}
}

// localRoute makes the helper's address the machine's. Unlike an address on a link, it never becomes the source of other connections.
func localRoute() *netlink.Route {
	const loopbackIndex = 1
	return &netlink.Route{
		Dst:       routes.IPNet(firewall.Only(routing.Address())),
		LinkIndex: loopbackIndex,
		Table:     unix.RT_TABLE_LOCAL,
		Type:      unix.RTN_LOCAL,
		Scope:     netlink.SCOPE_HOST,
	}
}

func addRoute() error {
	if err := netlink.RouteAdd(localRoute()); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("adding the route to %s: %w", routing.Address(), err)
	}
	return nil
}

// removeFromKernel takes what is not there for a success.
func removeFromKernel() error {
	if err := table().Remove(); err != nil {
		return err
	}
	if err := netlink.RouteDel(localRoute()); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("removing the route to %s: %w", routing.Address(), err)
	}
	return nil
}
