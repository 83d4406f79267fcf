// Package hostports leads ports of the node to pods on Berth's own networks. A program of the machine that listens on one comes first.
//
// A folder has a file for each pod, and one nftables table follows from that folder. All agents of a machine share both.
package hostports

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/statefile"
)

// Folder must not outlive a reboot, as the pods' links do not. Calls for one pod must not overlap.
type Folder struct {
	Path string
	Log  *slog.Logger
}

// forwarding is a stored format.
type forwarding struct {
	Protocol v1.Protocol `json:"protocol"`
	// From has the unspecified address if it is for all of the node's.
	From netip.AddrPort `json:"from"`
	To   netip.AddrPort `json:"to"`
	// ByPlugin means that a CNI plugin leads the port to the pod. The table then only keeps that from taking a program's connections.
	ByPlugin bool `json:"byPlugin,omitempty"`
}

func forwardingsOf(pod netip.Addr, ports []v1.ContainerPort) (all []forwarding) {
	for _, port := range ports {
		host, err := netip.ParseAddr(port.HostIP)
		if err != nil {
			host = netip.IPv4Unspecified()
		}
		// The pod has no IPv6 address.
		host = host.Unmap()
		if host.Is4() {
			all = append(all, forwarding{
				Protocol: port.Protocol,
				From:     netip.AddrPortFrom(host, uint16(port.HostPort)),
				To:       netip.AddrPortFrom(pod, uint16(port.ContainerPort)),
			})
		}
	}
	return all
}

func (f Folder) file(uid types.UID) statefile.File[[]forwarding] {
	return statefile.File[[]forwarding]{Path: filepath.Join(f.Path, string(uid)+".json")}
}

// Open leads the ports to a pod that the node reaches through the named link.
func (f Folder) Open(uid types.UID, pod netip.Addr, link string, ports []v1.ContainerPort) error {
	wanted := forwardingsOf(pod, ports)
	if len(wanted) == 0 {
		return nil
	}
	// Otherwise the kernel drops what comes from the node's loopback.
	if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+link+"/route_localnet", []byte("1"), 0); err != nil {
		return fmt.Errorf("letting the node's loopback reach the pod: %w", err)
	}
	return f.add(uid, wanted)
}

// Note is Open for ports that a CNI plugin leads to the pod.
func (f Folder) Note(uid types.UID, pod netip.Addr, ports []v1.ContainerPort) error {
	wanted := forwardingsOf(pod, ports)
	if len(wanted) == 0 || !pod.IsValid() {
		return nil
	}
	for i := range wanted {
		wanted[i].ByPlugin = true
	}
	return f.add(uid, wanted)
}

func (f Folder) add(uid types.UID, wanted []forwarding) error {
	if err := os.MkdirAll(f.Path, 0o700); err != nil {
		return fmt.Errorf("making the folder of host ports: %w", err)
	}
	return f.locked(func() error {
		if err := f.file(uid).Save(wanted); err != nil {
			return err
		}
		if err := f.apply("", wanted); err != nil {
			// On a kernel that cannot write the table, the file would keep the pod from ever leaving.
			return errors.Join(err, f.file(uid).Remove())
		}
		return nil
	})
}

// Has reports whether the pod's file is there and whole.
func (f Folder) Has(uid types.UID) bool {
	_, found, _ := f.file(uid).Load()
	return found
}

// Close undoes Open. A pod without ports is a success.
func (f Folder) Close(uid types.UID) error {
	closing, found, err := f.file(uid).Load()
	if !found && err == nil {
		return nil
	}
	return f.locked(func() error {
		// The file goes last, as it is the only reminder of the rules.
		if err := f.apply(uid, closing); err != nil {
			return err
		}
		return f.file(uid).Remove()
	})
}

// Restore writes the table again if it is not what the folder and the machine's listeners call for, as after a flush.
func (f Folder) Restore() error {
	err := f.locked(func() error {
		all, err := f.read("")
		if err != nil || tableHolds(portRules(all)) {
			return err
		}
		return f.apply("", all)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Dismantle removes the table and the folder.
func (f Folder) Dismantle() error {
	return errors.Join(table().Remove(), os.RemoveAll(f.Path))
}

func (f Folder) locked(work func() error) (err error) {
	folder, err := os.Open(f.Path)
	if err != nil {
		return fmt.Errorf("opening the folder of host ports: %w", err)
	}
	defer func() { err = errors.Join(err, folder.Close()) }()
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("locking the folder of host ports: %w", err)
	}
	return work()
}

func (f Folder) apply(without types.UID, changed []forwarding) error {
	all, err := f.read(without)
	if err == nil {
		err = writeTable(all)
	}
	if err != nil {
		return err
	}
	if err := forgetFlows(changed); err != nil {
		f.Log.Warn("a UDP client may not follow a change of a host port", "error", err)
	}
	return nil
}

func (f Folder) pods() (uids []types.UID, err error) {
	entries, err := os.ReadDir(f.Path)
	for _, entry := range entries {
		if uid, isFile := strings.CutSuffix(entry.Name(), ".json"); isFile {
			uids = append(uids, types.UID(uid))
		}
	}
	if err != nil {
		return uids, fmt.Errorf("listing the pods with host ports: %w", err)
	}
	return uids, nil
}

// load passes over a damaged file, which must not close the ports of other pods.
func (f Folder) load(uid types.UID) []forwarding {
	ofPod, _, _ := f.file(uid).Load()
	return slices.DeleteFunc(ofPod, func(one forwarding) bool { return !one.From.Addr().Is4() || !one.To.Addr().Is4() })
}

func (f Folder) read(without types.UID) (all []forwarding, err error) {
	uids, err := f.pods()
	for _, uid := range uids {
		if uid != without {
			all = append(all, f.load(uid)...)
		}
	}
	return all, err
}
