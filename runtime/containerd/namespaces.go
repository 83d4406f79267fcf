package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"berth/internal/api/podspec"
	"berth/runtime"
)

// makeNamespaces needs a thread of its own. It mounts them last, so that a sandbox with all its mounts is complete.
// root is 0 unless the pod has a user namespace.
func (d sandboxDir) makeNamespaces(spec runtime.SandboxSpec, root uint32) error {
	if err := d.enterNewNamespaces(spec.Labels, root); err != nil {
		return err
	}
	if !spec.Labels.HostNetwork {
		if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
			return fmt.Errorf("setting the host name: %w", err)
		}
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo", Index: 1}}); err != nil {
			return fmt.Errorf("bringing up the loopback link: %w", err)
		}
	}
	for name, value := range spec.Sysctls {
		if err := setSysctl(name, value, root); err != nil {
			return fmt.Errorf("sysctl %s: %w", name, err)
		}
	}
	for _, ns := range d.namespaces(spec.Labels) {
		if err := holdNamespace("thread-self", ns.Path); err != nil {
			return err
		}
	}
	return nil
}

func (d sandboxDir) enterNewNamespaces(pod runtime.PodLabels, root uint32) error {
	if pod.UserNamespace {
		return d.enterUserOwnedNamespaces(root)
	}
	kinds := unix.CLONE_NEWIPC
	if !pod.HostNetwork {
		kinds |= unix.CLONE_NEWNET | unix.CLONE_NEWUTS
	}
	if err := unix.Unshare(kinds); err != nil {
		return fmt.Errorf("making the namespaces: %w", err)
	}
	return nil
}

func setSysctl(name, value string, root uint32) error {
	write := func() error { return os.WriteFile("/proc/sys/"+podspec.SysctlPath(name), []byte(value), 0) }
	if root == 0 {
		return write()
	}
	// The kernel takes these groups as the writer's, who is not in the user namespace.
	var first, last uint32
	if _, err := fmt.Sscan(value, &first, &last); err == nil && name == "net.ipv4.ping_group_range" {
		value = fmt.Sprint(root+min(first, idsPerPod), root+min(last, idsPerPod-1))
	}
	err := write()
	// Newer kernels give those of IPC to the namespace's own root alone.
	if errors.Is(err, fs.ErrPermission) {
		err = errors.Join(setThreadUser(root), write(), setThreadUser(0))
	}
	return err
}

// setThreadUser makes the call itself, as Go's own would change every thread.
func setThreadUser(id uint32) error {
	const unchanged = ^uintptr(0)
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(id), unchanged); errno != 0 {
		return fmt.Errorf("changing the thread's user: %w", errno)
	}
	return nil
}

// holdNamespace takes the kind of namespace from the file's name, up to a dot.
func holdNamespace(process, path string) error {
	kind, _, _ := strings.Cut(filepath.Base(path), ".")
	if err := os.WriteFile(path, nil, 0o400); err != nil {
		return fmt.Errorf("making the namespace's mount point: %w", err)
	}
	if err := unix.Mount(filepath.Join("/proc", process, "ns", kind), path, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("holding the namespace %s: %w", kind, err)
	}
	return nil
}
