package settings

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/network/localnet"
	"berth/internal/agent/network/wireguard"
	"berth/internal/cli"
)

// networkSettings concern a cluster's network, that of the manifests' workloads, and who may reach pods.
type networkSettings struct {
	ClusterNetwork clusternet.Settings
	LocalNetwork   localnet.Settings
	PodAccessFrom  []netip.Prefix
	nameServers    []string
	accessFrom     []string
}

func (s *networkSettings) register(flags *pflag.FlagSet) {
	n := &s.ClusterNetwork
	flags.StringVar((*string)(&n.Mode), "cluster-network", string(clusternet.Auto), "run routes, Services and DNS: on, off, or auto, which is on with Berth's control plane")
	flags.BoolVar(&n.AlwaysTunnel, "always-vxlan", false, "use VXLAN even to nodes on the same link, without trying a direct route first")
	flags.StringSliceVar(&s.nameServers, "cluster-dns", nil, "addresses of the cluster's name servers (default: the agent's own, if it runs the cluster's network)")
	flags.StringVar(&n.Domain, "cluster-domain", "cluster.local", "the cluster's DNS domain")
	flags.DurationVar(&n.DrainTimeout, "drain-timeout", 2*time.Second, "longest wait, before a pod's hook or signal, for the nodes to stop sending it connections")
	flags.Uint16Var(&n.DrainPort, "drain-port", 10251, "UDP port on which nodes confirm that; the same on every node")
	flags.Uint16Var(&n.WireGuardPort, "wireguard-port", wireguard.DefaultPort, "UDP port of WireGuard, if the control plane has --wireguard")
	flags.TextVar(&n.WireGuardEndpoint, "wireguard-endpoint", netip.AddrPort{}, "`IP:PORT` that a NAT forwards to that port (default: the node's address, and the one from which it calls the control plane)")
	flags.StringSliceVar(&s.accessFrom, "pod-access-from", nil, "IPv4 `ranges` that may reach pods and cluster IPs directly, besides the nodes and their pods")
	flags.TextVar(&s.LocalNetwork.Pods, "local-pod-cidr", netip.MustParsePrefix("10.56.0.0/16"), "IPv4 `range` for the pods of the manifests' workloads")
	flags.TextVar(&s.LocalNetwork.Services, "local-service-cidr", netip.MustParsePrefix("10.57.0.0/16"), "IPv4 `range` for the cluster IPs of the manifests' Services")
	cli.MarkChoices(flags, "cluster-network", string(clusternet.Auto), string(clusternet.On), string(clusternet.Off))
}

func (s *networkSettings) complete() error {
	n := &s.ClusterNetwork
	n.Mode, n.Domain = clusternet.Mode(strings.ToLower(string(n.Mode))), strings.ToLower(strings.TrimSuffix(n.Domain, "."))
	local := &s.LocalNetwork
	local.Pods, local.Services = local.Pods.Masked(), local.Services.Masked()
	switch {
	case !local.Pods.Addr().Is4() || local.Pods.Bits() > 28:
		return errors.New("--local-pod-cidr must be an IPv4 range of at least 16 addresses, such as 10.56.0.0/16")
	case !local.Services.Addr().Is4() || local.Services.Bits() > 28 || local.Services.Bits() < 12:
		return errors.New("--local-service-cidr must be an IPv4 range between /12 and /28, such as 10.57.0.0/16")
	case local.Pods.Overlaps(local.Services):
		return errors.New("--local-pod-cidr overlaps --local-service-cidr; give each a range of its own")
	case !slices.Contains([]clusternet.Mode{clusternet.Auto, clusternet.On, clusternet.Off}, n.Mode):
		return fmt.Errorf("--cluster-network is %q; use auto, on or off", n.Mode)
	case len(validation.IsDNS1123Subdomain(n.Domain)) > 0:
		return fmt.Errorf("--cluster-domain is %q; use a DNS name such as cluster.local", n.Domain)
	case n.DrainPort == 0:
		return errors.New("--drain-port must be a port, such as 10251")
	case n.WireGuardPort == 0 || n.WireGuardPort == n.DrainPort:
		return errors.New("--wireguard-port must be a port other than --drain-port, such as 51890")
	case n.WireGuardEndpoint.IsValid() && !wireguard.IsEndpoint(n.WireGuardEndpoint):
		return fmt.Errorf("--wireguard-endpoint is %s; use an IPv4 address and a port that other machines can reach, such as 203.0.113.5:51890", n.WireGuardEndpoint)
	}
	for _, text := range s.nameServers {
		server, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || server.Zone() != "" {
			return fmt.Errorf("--cluster-dns has %q; use IP addresses without a port, such as 10.96.0.10", text)
		}
		n.NameServers = append(n.NameServers, server)
	}
	for _, text := range s.accessFrom {
		source, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil || !source.Addr().Is4() {
			return fmt.Errorf("--pod-access-from has %q; use IPv4 ranges, such as 192.168.1.0/24, or 192.168.1.5/32 for one address", text)
		}
		s.PodAccessFrom = append(s.PodAccessFrom, source.Masked())
	}
	return nil
}
