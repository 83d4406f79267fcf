// Package network connects pods through CNI.
package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/containernetworking/cni/libcni"
	cnitypes "github.com/containernetworking/cni/pkg/types/100"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/podspec"
	"berth/internal/statefile"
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
	Log     *slog.Logger
}

// Network attaches and detaches pods. Calls for one pod must not overlap.
type Network struct {
	options Options
	cni     *libcni.CNIConfig
	bridge  *bridge
	cluster atomic.Pointer[Cluster]
	listed  atomic.Pointer[func(types.UID) netip.Addr]
	// ruled is the cluster whose firewall rules have been set. The bridge's mutex guards it.
	ruled  Cluster
	noting sync.Once
}

// Attachment is a pod's place on the network.
type Attachment struct {
	SandboxID string `json:"sandboxID"`
	// IPs is empty while attaching has not finished.
	IPs []string `json:"ips,omitempty"`
	// Lost means that the node no longer has the range that the addresses are from.
	Lost bool `json:"-"`
}

// record holds all that detaching needs. It is written before the plugins run, so a crash leaks nothing.
type record struct {
	Attachment
	Node      string          `json:"node"`
	Root      string          `json:"root"`
	Namespace string          `json:"namespace"`
	Name      string          `json:"name"`
	Config    json.RawMessage `json:"config"`
	Ports     []portMapping   `json:"ports,omitempty"`
	// Range is the node's, for a pod on the cluster's network.
	Range netip.Prefix `json:"range,omitzero"`
}

// portMapping is CNI's portMappings capability.
type portMapping struct {
	HostPort      int32  `json:"hostPort"`
	ContainerPort int32  `json:"containerPort"`
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP,omitempty"`
}

// New changes nothing on the node.
func New(options Options) *Network {
	return &Network{
		options: options,
		cni:     libcni.NewCNIConfigWithCacheDir(options.BinDirs, options.StateDir, newPluginRunner()),
		bridge:  &bridge{podCIDR: options.PodCIDR},
	}
}

func (n *Network) recordDir() string { return filepath.Join(n.options.StateDir, "berth") }

func (n *Network) file(uid types.UID) statefile.File[record] {
	return statefile.File[record]{Path: filepath.Join(n.recordDir(), string(uid)+".json")}
}

// Attach gives the pod an interface, an address and its host ports, in place of any earlier attachment.
func (n *Network) Attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string) error {
	// While the control plane is away, no node would hear of a new address. If the old one is taken, any is better than none.
	if address := n.listedAddress(pod.UID); address.IsValid() && n.attach(ctx, pod, sandboxID, netNS, address) == nil {
		return nil
	}
	return n.attach(ctx, pod, sandboxID, netNS, netip.Addr{})
}

func (n *Network) attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string, address netip.Addr) error {
	if err := n.Detach(ctx, pod.UID, sandboxID, netNS); err != nil {
		return err
	}
	r := record{
		Attachment: Attachment{SandboxID: sandboxID}, Node: n.options.Node, Root: n.options.Root,
		Namespace: pod.Namespace, Name: pod.Name, Ports: hostPorts(pod),
	}
	config, err := n.loadConfig(len(r.Ports) > 0)
	if err != nil {
		return err
	}
	n.noteAbsent()
	if config.bridged {
		err = n.bridge.prepare()
	} else if config.routed.IsValid() {
		err = n.ensureClusterRules(true)
	}
	if err != nil {
		return err
	}
	r.Config, r.Range = config.list.Bytes, config.routed
	if err := n.file(pod.UID).Save(r); err != nil {
		return err
	}
	call := r.runtimeConf(pod.UID, netNS)
	if config.routed.Contains(address) {
		call.Args = append(call.Args, [2]string{"IP", address.String()})
	}
	result, err := n.cni.AddNetworkList(ctx, config.list, call)
	if err != nil {
		return fmt.Errorf("CNI network %s: %w", config.list.Name, err)
	}
	current, err := cnitypes.NewResultFromResult(result)
	if err != nil {
		return err
	}
	for _, ip := range current.IPs {
		r.IPs = append(r.IPs, ip.Address.IP.String())
	}
	if len(r.IPs) == 0 {
		return fmt.Errorf("CNI network %s gave the pod no address; add an ipam section to it", config.list.Name)
	}
	return n.file(pod.UID).Save(r)
}

// Detach undoes Attach with the configuration of that time. A pod that is not attached is a success.
// The plugins get netNS only if sandboxID is the sandbox that was attached.
func (n *Network) Detach(ctx context.Context, uid types.UID, sandboxID, netNS string) error {
	r, found, err := n.file(uid).Load()
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	if err != nil {
		n.options.Log.Warn("dropping a damaged network record; the pod's address may stay reserved", "error", err)
	}
	if found {
		list, err := libcni.NetworkConfFromBytes(r.Config)
		if err != nil {
			return err
		}
		if sandboxID != r.SandboxID {
			netNS = ""
		}
		if err := n.cni.DelNetworkList(ctx, list, r.runtimeConf(uid, netNS)); err != nil {
			if len(r.IPs) > 0 || ctx.Err() != nil {
				return fmt.Errorf("CNI network %s: %w", list.Name, err)
			}
			// A configuration that could not add often cannot delete either, and must not block its own mended version.
			n.options.Log.Warn("cannot undo a failed network set-up", "network", list.Name, "error", err)
		}
	}
	return n.file(uid).Remove()
}

// Lookup returns the pod's attachment, or nil. A damaged record reads as an unfinished attachment.
func (n *Network) Lookup(uid types.UID) *Attachment {
	r, found, err := n.file(uid).Load()
	if !found && err == nil {
		return nil
	}
	r.Lost = n.outOfRange(r)
	return &r.Attachment
}

// Pods lists this agent's attached pods.
func (n *Network) Pods() ([]types.UID, error) {
	uids, err := n.recordedPods()
	return slices.DeleteFunc(uids, func(uid types.UID) bool {
		r, found, _ := n.file(uid).Load()
		return !found || r.Node != n.options.Node && r.Root != n.options.Root
	}), err
}

// recordedPods lists the attached pods of all agents on the machine.
func (n *Network) recordedPods() ([]types.UID, error) {
	entries, err := os.ReadDir(n.recordDir())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var uids []types.UID
	for _, entry := range entries {
		if uid, isRecord := strings.CutSuffix(entry.Name(), ".json"); isRecord {
			uids = append(uids, types.UID(uid))
		}
	}
	return uids, err
}

// Check says why a new pod could not be attached, and restores the firewall rules.
func (n *Network) Check() error {
	config, err := n.loadConfig(false)
	if err != nil {
		return err
	}
	n.noteAbsent()
	// Pods from before the node had a range are still on the bridge.
	if config.bridged || config.routed.IsValid() && n.bridge.exists() {
		err = n.bridge.ensureRules()
	}
	if n.cluster.Load() != nil {
		err = errors.Join(err, n.ensureClusterRules(false))
	}
	return err
}

// Dismantle removes the built-in bridge and all rules, unless a pod of any agent is still attached.
func (n *Network) Dismantle() error {
	if attached, err := n.recordedPods(); err != nil || len(attached) > 0 {
		return err
	}
	err := errors.Join(n.bridge.remove(), n.removeClusterRules(), n.removeLeftovers(), os.RemoveAll(n.recordDir()),
		os.RemoveAll(filepath.Join(n.addressDir(), builtInName)), os.RemoveAll(filepath.Join(n.addressDir(), clusterName)))
	for _, shared := range []string{n.addressDir(), filepath.Join(n.options.StateDir, "results"), n.options.StateDir} {
		// One that another user of CNI has files in stays.
		_ = unix.Rmdir(shared)
	}
	return err
}

func (r record) runtimeConf(uid types.UID, netNS string) *libcni.RuntimeConf {
	conf := &libcni.RuntimeConf{
		ContainerID: r.SandboxID, NetNS: netNS, IfName: "eth0",
		Args: [][2]string{
			{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", r.Namespace}, {"K8S_POD_NAME", r.Name},
			{"K8S_POD_UID", string(uid)}, {"K8S_POD_INFRA_CONTAINER_ID", r.SandboxID},
		},
	}
	if len(r.Ports) > 0 {
		conf.CapabilityArgs = map[string]any{portCapability: r.Ports}
	}
	return conf
}

func hostPorts(pod *v1.Pod) []portMapping {
	var mappings []portMapping
	for _, port := range podspec.HostPorts(&pod.Spec) {
		mappings = append(mappings, portMapping{port.HostPort, port.ContainerPort, strings.ToLower(string(port.Protocol)), port.HostIP})
	}
	return mappings
}
