package podnet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/routes"
)

// In a cluster each pod has a routed link of its own. On a bridge, the answer of a Service's pod on the same node
// would skip the node's rules, unless a module sent every bridge of the machine through them.
// The agent makes the link itself, which takes a tenth of the time that the plugins ptp and host-local take.

const podLinkName = "eth0"

// LinkPrefix begins the name of the node's end of such a link.
const LinkPrefix = "veth"

// linkName is that of the node's end. It follows from the pod, so the link can be found without a record.
func linkName(uid types.UID) string {
	return fmt.Sprintf(LinkPrefix+"%x", sha256.Sum256([]byte(uid)))[:unix.IFNAMSIZ-1]
}

func single(address netip.Addr) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(32, 32)}
}

// connect gives the pod its link and returns its address.
func (n *Network) connect(uid types.UID, name types.NamespacedName, netNS string, cluster *Cluster) (address netip.Addr, err error) {
	namespace, err := netns.GetFromPath(netNS)
	if err != nil {
		return address, fmt.Errorf("opening the pod's network namespace: %w", err)
	}
	defer func() { err = errors.Join(err, namespace.Close()) }()
	link := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: podLinkName, PeerNamespace: netlink.NsFd(namespace)}
	// With an address of its own, udev does not give the link another while the pod has learned the first.
	link.Name = linkName(uid)
	link.MTU = cluster.MTU
	link.Flags = net.FlagUp
	link.HardwareAddr = hardwareAddress(uid)
	if err := netlink.LinkAdd(link); err != nil {
		return address, fmt.Errorf("adding the link %s: %w", link.Name, err)
	}
	// A pod that announced itself as a router would get the node's IPv6 traffic. A kernel without IPv6 has no such setting.
	err = os.WriteFile("/proc/sys/net/ipv6/conf/"+link.Name+"/accept_ra", []byte("0"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return address, fmt.Errorf("making the pod's link: %w", err)
	}
	gateway := routes.Gateway(cluster.Own)
	if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: single(gateway)}); err != nil {
		return address, fmt.Errorf("giving the pod's link its gateway address: %w", err)
	}
	listed := n.listedAddresses()
	for taken := true; taken; {
		address, err = n.addresses().reserve(uid, name, cluster.Own, listed)
		if err != nil {
			return address, err
		}
		// The kernel knows of a pod whose record was lost.
		err = netlink.RouteAdd(&netlink.Route{Dst: single(address), LinkIndex: link.Index, Scope: netlink.SCOPE_LINK})
		taken = errors.Is(err, unix.EEXIST)
	}
	if err != nil {
		return address, fmt.Errorf("adding the route to %s: %w", address, err)
	}
	return address, configurePodSide(namespace, address, gateway)
}

// hardwareAddress is a locally administered one.
func hardwareAddress(uid types.UID) net.HardwareAddr {
	sum := sha256.Sum256([]byte(uid))
	return append(net.HardwareAddr{2}, sum[:5]...)
}

// configurePodSide sets up the pod's end.
func configurePodSide(namespace netns.NsHandle, address, gateway netip.Addr) error {
	pod, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("entering the pod's network namespace: %w", err)
	}
	defer pod.Close()
	link, err := pod.LinkByName(podLinkName)
	if err != nil {
		return fmt.Errorf("finding the pod's link: %w", err)
	}
	return errors.Join(pod.AddrAdd(link, &netlink.Addr{IPNet: single(address)}), pod.LinkSetUp(link),
		pod.RouteAdd(&netlink.Route{Dst: single(gateway), LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK}),
		pod.RouteAdd(&netlink.Route{Gw: gateway.AsSlice(), LinkIndex: link.Attrs().Index}))
}

// disconnect succeeds for a pod without such a link. The kernel takes the other end and the route along.
func (n *Network) disconnect(uid types.UID) error {
	if err := routes.RemoveLink(linkName(uid)); err != nil {
		return err
	}
	n.addresses().release(uid)
	return nil
}
