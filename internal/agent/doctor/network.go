package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/routes"
)

func (e examination) checkCNI() (problems []Finding) {
	routed := e.servesCluster()
	network, err := e.Network.Describe(routed, false)
	if deniedToUser(err) {
		return needsRoot(e.CNIConfDir)
	}
	if err != nil {
		return failedWith(err, "fix the CNI configuration in "+e.CNIConfDir)
	}
	if withPorts, err := e.Network.Describe(routed, true); err == nil {
		network = withPorts
	} else {
		problems = failedWith(fmt.Errorf("a pod with a hostPort cannot start: %w", err), "install the CNI plugin portmap")
		problems[0].Outcome = Warning
	}
	for _, plugin := range network.Plugins {
		if path, err := invoke.FindInPath(plugin, e.CNIBinDirs); err == nil && isRoot() && unix.Access(path, unix.X_OK) != nil {
			problems = append(problems, failed("the plugin "+path+" cannot be run", "give it chmod +x, on a file system without noexec")...)
		}
	}
	what := fmt.Sprintf("the network %q of %s", network.Name, e.CNIConfDir)
	skipped := ""
	if len(network.Skipped) > 0 {
		skipped = "; left to other engines: " + strings.Join(network.Skipped, ", ")
	}
	if s := e.server(); network.BuiltIn && s.Version != "" && e.ClusterNetwork.NeedsCNI(s.IsBerth()) {
		return failedWith(fmt.Errorf("assigned pods wait%s: %w", strings.Replace(skipped, ";", ",", 1), e.Network.MissingConfiguration()), "")
	}
	problems = append(problems, e.checkLocalRanges()...)
	if network.BuiltIn && routed {
		return orFine(problems, "the cluster's network, which needs no plugin"+skipped)
	}
	if routed {
		problems = append(problems, e.checkSubnets(network.Subnets, what)...)
	}
	if network.BuiltIn {
		what = "the built-in bridge on " + e.PodCIDR.String()
		problems = append(problems, e.checkPodRange()...)
	}
	return orFine(problems, what+", with "+strings.Join(network.Plugins, ", ")+skipped)
}

// checkSubnets holds the user's network to the range that the cluster has given the node.
func (e examination) checkSubnets(subnets []netip.Prefix, what string) []Finding {
	own := e.server().podRange
	for _, subnet := range subnets {
		if own.IsValid() && (subnet.Bits() < own.Bits() || !own.Contains(subnet.Addr())) {
			return failed(fmt.Sprintf("%s gives addresses from %s, outside the node's range %s", what, subnet, own), "give it the node's range, or remove it")
		}
	}
	return nil
}

// checkPodRange looks for a network that the bridge would hide, or that would hide the bridge.
func (e examination) checkPodRange() []Finding {
	overlapped, err := overlappedRoute(e.PodCIDR, func(link string) bool { return link == podnet.BridgeName })
	if err != nil {
		return warning(err.Error(), "see with ip route that none overlaps --pod-cidr")
	}
	if overlapped != "" {
		return failed(fmt.Sprintf("the pods' range %s overlaps %s", e.PodCIDR, overlapped), "set --pod-cidr to a range that this machine does not use")
	}
	return nil
}

// checkLocalRanges only warns, as a machine whose manifests have no workload and no Service does not use them.
func (e examination) checkLocalRanges() (findings []Finding) {
	isOwn := func(link string) bool { return link == routes.LocalName || strings.HasPrefix(link, podnet.LinkPrefix) }
	check := func(flag string, own netip.Prefix) {
		// checkPodRange reports a failure to list the routes.
		if overlapped, _ := overlappedRoute(own, isOwn); overlapped != "" {
			findings = append(findings, warning(fmt.Sprintf("the range %s, for the manifests' workloads, overlaps %s", own, overlapped),
				"set "+flag+" to a range that this machine does not use")...)
		}
	}
	check("--local-pod-cidr", e.LocalNetwork.Pods)
	check("--local-service-cidr", e.LocalNetwork.Services)
	return findings
}

// overlappedRoute describes the first route in a range that is not on a link of Berth's own, or is "".
func overlappedRoute(own netip.Prefix, isOwnLink func(name string) bool) (string, error) {
	all, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return "", fmt.Errorf("cannot list the routes: %w", err)
	}
	for _, route := range all {
		destination, err := netip.ParsePrefix(route.Dst.String())
		// A wide route through a gateway, such as the default one, is meant to have exceptions.
		if err != nil || !destination.Overlaps(own) || destination.Bits() < own.Bits() && (route.Gw != nil || destination.Bits() < 8) {
			continue
		}
		if link, err := netlink.LinkByIndex(route.LinkIndex); err == nil && !isOwnLink(link.Attrs().Name) {
			return fmt.Sprintf("the route to %s on %s", destination, link.Attrs().Name), nil
		}
	}
	return "", nil
}

func (e examination) checkForwarding() []Finding {
	const setting, remedy = "/proc/sys/net/ipv4/ip_forward", "run sysctl -w net.ipv4.ip_forward=1, and remove any line in /etc/sysctl.conf or /etc/sysctl.d that sets it to 0"
	value, err := os.ReadFile(setting)
	if err != nil {
		return failed(err.Error(), "mount /proc, on a kernel with IPv4")
	}
	if strings.TrimSpace(string(value)) != "0" {
		return fine("on")
	}
	attached, err := e.Network.AttachedCount()
	switch {
	case deniedToUser(err):
		return needsRoot("whether there are pods, which would need it on; it is off")
	case attached > 0:
		return failed("off, so the pods reach nothing beyond this machine", remedy)
	case errors.Is(unix.Access(setting, unix.W_OK), unix.EROFS):
		return failed("off, and /proc/sys is read-only", "set net.ipv4.ip_forward=1 from outside this container")
	case !e.Network.BuiltIn():
		return warning("off, and it is up to your CNI plugin to turn it on", remedy)
	}
	return fine("off; it is turned on for the first pod")
}
