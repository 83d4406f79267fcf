package podnet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/network/firewall"
	"berth/internal/statefile"
)

// Attachment is a pod's place on the network.
type Attachment struct {
	SandboxID string `json:"sandboxID"`
	// IPs is empty while attaching has not finished.
	IPs []string `json:"ips,omitempty"`
	// Lost means that the node no longer has the range that the addresses are from.
	Lost    bool    `json:"-"`
	Problem Problem `json:"-"`
}

// The reasons of a Problem.
const (
	ReasonAddressOutOfRange = "AddressOutOfRange"
	ReasonHostPortInUse     = "HostPortInUse"
)

// Problem is a fault in a pod's network that the user must fix. It stops no running pod. Its zero value is none.
type Problem struct {
	Reason, Message, Remedy string
}

func (p Problem) Error() string { return p.Message + "; " + p.Remedy }

// record holds all that detaching needs. It is written before anything is made, so a crash leaks nothing.
type record struct {
	Attachment
	Node      string `json:"node"`
	Root      string `json:"root"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Config and Ports are what the plugins were given. A pod on the cluster's network has none.
	Config json.RawMessage `json:"config,omitempty"`
	Ports  []portMapping   `json:"ports,omitempty"`
	// Range is the node's, for a pod on the cluster's network.
	Range netip.Prefix `json:"range,omitzero"`
	// Local means that Range is that of the Local network.
	Local bool `json:"local,omitempty"`
}

// address is the pod's IPv4 address. It is not valid while attaching has not finished.
func (r record) address() netip.Addr {
	for _, ip := range r.IPs {
		if address, err := netip.ParseAddr(ip); err == nil && address.Is4() {
			return address
		}
	}
	return netip.Addr{}
}

func (n *Network) recordDir() string { return filepath.Join(n.options.StateDir, "berth") }

func (n *Network) file(uid types.UID) statefile.File[record] {
	return statefile.File[record]{Path: filepath.Join(n.recordDir(), string(uid)+".json")}
}

// Lookup returns the pod's attachment, or nil. A damaged record reads as an unfinished attachment.
func (n *Network) Lookup(uid types.UID) *Attachment {
	r, found, err := n.file(uid).Load()
	if !found && err == nil {
		return nil
	}
	r.Lost, r.Problem = n.outOfRange(r), cmp.Or(n.conflictOf(uid), n.rangeProblem(r))
	return &r.Attachment
}

// Pods lists this agent's attached pods.
func (n *Network) Pods() ([]types.UID, error) {
	uids, err := n.recordedPods()
	return slices.DeleteFunc(uids, func(uid types.UID) bool {
		r, found, _ := n.file(uid).Load()
		return !found || !n.owns(r)
	}), err
}

// AllAddresses adds to some ranges those of the node's pods, and the address of each pod outside them.
func (n *Network) AllAddresses(ranges ...netip.Prefix) []netip.Prefix {
	ranges = append(ranges, n.options.PodCIDR, n.localNetwork().Pods, ptr.Deref(n.cluster.Load(), Cluster{}).Own)
	ranges = slices.DeleteFunc(ranges, func(prefix netip.Prefix) bool { return !prefix.IsValid() })
	for _, pod := range n.podAddresses() {
		if !slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(pod) }) {
			ranges = append(ranges, firewall.Only(pod))
		}
	}
	return ranges
}

// podAddresses are the IPv4 addresses of this agent's pods.
func (n *Network) podAddresses() (addresses []netip.Addr) {
	// What cannot be listed has none.
	uids, _ := n.recordedPods()
	for _, uid := range uids {
		if r, _, _ := n.file(uid).Load(); n.owns(r) && r.address().IsValid() {
			addresses = append(addresses, r.address())
		}
	}
	addresses = append(addresses, n.addressesOnUsersNetworks()...)
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// AddressesChanged has one reader. It is ready when a pod outside the node's range has come or gone.
func (n *Network) AddressesChanged() <-chan struct{} { return n.addressesChanged }

// LocalAddressesChanged is AddressesChanged for the keeper of the Local network.
func (n *Network) LocalAddressesChanged() <-chan struct{} { return n.localAddressesChanged }

func (n *Network) owns(r record) bool { return r.Node == n.options.Node || r.Root == n.options.Root }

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
	if err != nil {
		return uids, fmt.Errorf("listing the attached pods: %w", err)
	}
	return uids, nil
}

// AttachedCount is the number of pods, of any agent on the machine, that are on a pod network.
func (n *Network) AttachedCount() (int, error) {
	uids, err := n.recordedPods()
	return len(uids), err
}
