package apiserver

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/controlplane/internal/storage/peers"
)

// Addresses are those by which the server is known.
type Addresses struct {
	Listening *net.TCPAddr
	// Advertise is the host in join commands, or empty to have one chosen.
	Advertise  string
	ExtraNames []string
}

// Local is the URL for clients on this machine.
func (a Addresses) Local() string {
	if a.Listening.IP.IsUnspecified() {
		return "https://" + a.withPort("127.0.0.1")
	}
	return "https://" + a.withPort(a.Listening.IP.String())
}

// Advertised is the URL for nodes.
func (a Addresses) Advertised() string { return "https://" + a.advertisedHostPort() }

// OnNetwork is Advertised, and whether other machines could use that.
func (a Addresses) OnNetwork() (url string, usable bool) {
	host := a.advertisedHost()
	return "https://" + a.withPort(host), !net.ParseIP(host).IsLoopback()
}

func (a Addresses) advertisedHostPort() string { return a.withPort(a.advertisedHost()) }

func (a Addresses) withPort(host string) string {
	return net.JoinHostPort(host, strconv.Itoa(a.Listening.Port))
}

func (a Addresses) advertisedHost() string {
	if a.Advertise != "" {
		return a.Advertise
	}
	if !a.Listening.IP.IsUnspecified() {
		return a.Listening.IP.String()
	}
	if ip, err := utilnet.ChooseHostInterface(); err == nil {
		return ip.String()
	}
	return "127.0.0.1"
}

// ForServers says where the other servers of the control plane find this one.
func (a Addresses) ForServers() peers.Location {
	return peers.Location{Advertised: a.advertisedHostPort(), Own: Addresses{Listening: a.Listening}.advertisedHostPort()}
}

// ForPods is the IPv4 address at which pods reach the server. It is not valid if they cannot.
func (a Addresses) ForPods(ctx context.Context) netip.AddrPort {
	usable := func(ip net.IP) bool { return ip.To4() != nil && ip.IsGlobalUnicast() }
	var own []net.IP
	for _, ip := range machineAddresses() {
		if usable(ip) && (a.Listening.IP.IsUnspecified() || a.Listening.IP.Equal(ip)) {
			own = append(own, ip)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// Without an answer, an address of the machine has to do.
	advertised, _ := net.DefaultResolver.LookupIP(ctx, "ip4", a.advertisedHost())
	// A name may stand for all servers, so this one's own address comes first.
	both := slices.DeleteFunc(slices.Clone(advertised), func(ip net.IP) bool { return !slices.ContainsFunc(own, ip.Equal) })
	for _, ip := range slices.Concat(both, advertised, own) {
		if address, _ := netip.AddrFromSlice(ip.To4()); usable(ip) {
			return netip.AddrPortFrom(address, uint16(a.Listening.Port))
		}
	}
	return netip.AddrPort{}
}

// machineAddresses are those that can be read.
func machineAddresses() (ips []net.IP) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			ips = append(ips, network.IP)
		}
	}
	return ips
}

// hosts are the names in the server's certificate. The machine's own are included as far as they can be read.
func (a Addresses) hosts() []string {
	hosts := append([]string{"localhost", "127.0.0.1", "::1", a.advertisedHost()}, a.ExtraNames...)
	if !a.Listening.IP.IsUnspecified() {
		hosts = append(hosts, a.Listening.IP.String())
	}
	if name, _ := os.Hostname(); len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0 {
		hosts = append(hosts, strings.ToLower(name))
	}
	for _, ip := range machineAddresses() {
		hosts = append(hosts, ip.String())
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
