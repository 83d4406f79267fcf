// Package podnet connects pods: through CNI, or in a cluster by a routed link that it makes itself.
package podnet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/firewall"
	"berth/internal/agent/network/hostports"
	"berth/internal/agent/network/routes"
	"berth/internal/api/podspec"
	"berth/internal/mailbox"
)

// Options configure the pod network.
type Options struct {
	// Node and Root identify the agent, as they do on container labels.
	Node, Root string
	ConfDir    string
	BinDirs    []string
	// StateDir is CNI's own state folder. It is apart from the root folder, so that losing that leaks no address.
	StateDir string
	// RunDir must not outlive a reboot.
	RunDir string
	// PodCIDR is the range of the built-in bridge.
	PodCIDR netip.Prefix
	// AccessFrom may reach pods and cluster IPs, besides the nodes and their pods.
	AccessFrom []netip.Prefix
	Log        *slog.Logger
}

// Network attaches and detaches pods. Calls for one pod must not overlap.
type Network struct {
	options     Options
	cni         *libcni.CNIConfig
	bridge      *bridge
	ports       hostports.Folder
	fence       Fence
	addresses   func() *addresses
	cluster     atomic.Pointer[Cluster]
	local       atomic.Pointer[Local]
	listed      atomic.Pointer[func() map[netip.Addr]types.NamespacedName]
	peers       atomic.Pointer[[]clustercache.Peer]
	servers     atomic.Pointer[[]netip.Addr]
	firewall    firewallState
	conflicts   atomic.Pointer[map[types.UID]Problem]
	portsOpened mailbox.Signal
	// addressesChanged follows the pods on the user's networks.
	addressesChanged, localAddressesChanged mailbox.Signal
	noting                                  sync.Once
}

// New changes nothing on the node.
func New(options Options) *Network {
	n := &Network{
		options:               options,
		cni:                   libcni.NewCNIConfigWithCacheDir(options.BinDirs, options.StateDir, newPluginRunner()),
		bridge:                &bridge{podCIDR: options.PodCIDR},
		firewall:              firewallState{isolation: map[firewall.Table]firewall.Contents{}},
		ports:                 hostports.Folder{Path: filepath.Join(options.RunDir, "ports"), Log: options.Log},
		portsOpened:           mailbox.NewSignal(),
		addressesChanged:      mailbox.NewSignal(),
		localAddressesChanged: mailbox.NewSignal(),
	}
	n.addresses = sync.OnceValue(n.readAddresses)
	n.SetPeers(nil)
	n.SetServers(nil)
	return n
}

// Attach gives the pod an interface, an address and its host ports, in place of any earlier attachment.
func (n *Network) Attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string) error {
	if err := n.Detach(ctx, pod.UID, sandboxID, netNS); err != nil {
		return err
	}
	ports := podspec.HostPorts(&pod.Spec)
	if err := n.CheckPorts(ports); err != nil {
		return err
	}
	config, err := n.localConfig(pod, len(ports) > 0)
	if err != nil {
		return err
	}
	n.noteAbsent()
	r := record{Attachment: Attachment{SandboxID: sandboxID}, Node: n.options.Node, Root: n.options.Root, Namespace: pod.Namespace, Name: pod.Name}
	var link string
	switch {
	case config.routed != nil:
		r.Range = config.routed.Own
		r.Local = config.local
		link = linkName(pod.UID)
		err = n.prepare(config)
	case config.bridged:
		r.Config = config.list.Bytes
		link = BridgeName
		err = n.prepare(config)
	default:
		r.Config, r.Ports = config.list.Bytes, portMappings(ports)
	}
	if err == nil {
		err = n.file(pod.UID).Save(r)
	}
	if err == nil {
		r.IPs, err = n.join(ctx, config, r, pod.UID, netNS)
	}
	if err == nil {
		err = n.fencePod(ctx, pod, r)
	}
	if err == nil {
		err = n.openPorts(pod.UID, r.address(), link, ports)
	}
	if err == nil {
		err = n.file(pod.UID).Save(r)
	}
	if err != nil {
		return err
	}
	return n.isolatePod(r)
}

func (n *Network) join(ctx context.Context, config config, r record, uid types.UID, netNS string) (ips []string, err error) {
	if config.routed == nil {
		return n.addWithPlugins(ctx, config.list, r.runtimeConf(uid, netNS))
	}
	address, err := n.connect(uid, types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, netNS, config.routed)
	if err != nil {
		return nil, fmt.Errorf("the routed network: %w", err)
	}
	return []string{address.String()}, nil
}

// Detach undoes Attach with the configuration of that time. A pod that is not attached is a success.
// The plugins get netNS only if sandboxID is the sandbox that was attached.
func (n *Network) Detach(ctx context.Context, uid types.UID, sandboxID, netNS string) error {
	r, found, err := n.file(uid).Load()
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	if err != nil {
		n.options.Log.Warn("dropping a damaged network record", "error", err)
	}
	if !found {
		r, err = n.recordFromCache(uid, sandboxID)
		if err != nil {
			return err
		}
	}
	if sandboxID != r.SandboxID {
		netNS = ""
	}
	// The ports close first, so that they never lead to the address's next holder.
	if err := n.ports.Close(uid); err != nil {
		return err
	}
	if len(r.Config) > 0 {
		if err := n.deleteWithPlugins(ctx, r, r.runtimeConf(uid, netNS)); err != nil {
			return err
		}
	}
	if err := n.disconnect(uid); err != nil {
		return err
	}
	if err := n.file(uid).Remove(); err != nil {
		return err
	}
	if n.fence != nil {
		n.fence.Remove(uid)
	}
	if err := n.isolatePod(r); err != nil {
		n.options.Log.Warn("the firewall knows a pod's address until its next check", "error", err)
	}
	return nil
}

// RestorePorts opens the host ports of a running pod again, if the file that they follow from is lost or damaged.
func (n *Network) RestorePorts(pod *v1.Pod, ips []string) error {
	address := record{Attachment: Attachment{IPs: ips}}.address()
	if !address.IsValid() || n.ports.Has(pod.UID) {
		return nil
	}
	link := linkName(pod.UID)
	if _, err := netlink.LinkByName(link); err != nil {
		link = ""
		if n.options.PodCIDR.Contains(address) && n.bridge.exists() {
			link = BridgeName
		}
	}
	return n.openPorts(pod.UID, address, link, podspec.HostPorts(&pod.Spec))
}

// openPorts takes no link for a pod on the user's network, whose ports the plugins lead to it.
func (n *Network) openPorts(uid types.UID, address netip.Addr, link string, ports []v1.ContainerPort) error {
	if len(ports) == 0 {
		return nil
	}
	defer n.portsOpened.Notify()
	if link != "" {
		return n.ports.Open(uid, address, link, ports)
	}
	// Such a network needs no nftables otherwise.
	if err := n.ports.Note(uid, address, ports); err != nil {
		n.options.Log.Warn("a program that later listens on a pod's host port will not get its connections", "error", err)
	}
	return nil
}

// Dismantle removes the built-in bridge and all rules, unless a pod of any agent is still attached.
func (n *Network) Dismantle() error {
	if attached, err := n.recordedPods(); err != nil || len(attached) > 0 {
		return err
	}
	err := errors.Join(routes.RemoveLink(BridgeName), n.removeRules(), n.ports.Dismantle(), n.removeLeftovers(),
		os.RemoveAll(n.recordDir()), os.RemoveAll(filepath.Join(n.addressDir(), builtInName)))
	for _, shared := range []string{n.addressDir(), filepath.Join(n.options.StateDir, "results"), n.options.StateDir} {
		// One that another user of CNI has files in stays.
		_ = unix.Rmdir(shared)
	}
	return err
}
