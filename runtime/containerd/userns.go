package containerd

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// firstMappedID is above the ranges that useradd gives out, and within those that systemd leaves to containers.
	firstMappedID = 1 << 30
	idsPerPod     = 1 << 16
	// idRanges end where systemd's range for containers does, at 0x6fffffff.
	idRanges = 3 << 12
)

// idsLink points at the first of the node's user and group IDs that the pod has.
func (d sandboxDir) idsLink() string { return d.path("first-id") }

// mappedRoot is 0 for a pod without a user namespace.
func (d sandboxDir) mappedRoot() (uint32, error) {
	text, err := os.Readlink(d.idsLink())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, fmt.Errorf("reading the pod's range of IDs: %w", err)
	}
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("reading the pod's range of IDs: %w", err)
	}
	return uint32(id), nil
}

// claimIDs takes a range that no other sandbox has, of whichever agent. Files keep unmapped IDs, so the next sandbox may have another.
func (d sandboxDir) claimIDs() (root uint32, err error) {
	all, err := os.Open(filepath.Dir(string(d)))
	if err != nil {
		return 0, fmt.Errorf("opening the sandboxes' folder: %w", err)
	}
	defer func() { err = errors.Join(err, unix.Flock(int(all.Fd()), unix.LOCK_UN), all.Close()) }()
	if err := unix.Flock(int(all.Fd()), unix.LOCK_EX); err != nil {
		return 0, fmt.Errorf("locking the sandboxes' folder: %w", err)
	}
	names, err := all.Readdirnames(0)
	if err != nil {
		return 0, fmt.Errorf("listing the sandboxes: %w", err)
	}
	taken := sets.New[uint32]()
	for _, name := range names {
		other, err := sandboxDir(filepath.Join(all.Name(), name)).mappedRoot()
		if err != nil {
			return 0, err
		}
		taken.Insert(other)
	}
	// Starting from the pod's UID keeps a pod from getting the IDs of the one that has just gone.
	for place := crc32.ChecksumIEEE([]byte(filepath.Base(string(d)))); root == 0 || taken.Has(root); place++ {
		root = firstMappedID + place%idRanges*idsPerPod
	}
	if err := os.Symlink(fmt.Sprint(root), d.idsLink()); err != nil {
		return 0, fmt.Errorf("noting the pod's range of IDs: %w", err)
	}
	return root, nil
}

// enterUserOwnedNamespaces holds a new user namespace, and moves this thread into new ones that it owns.
// A program with threads cannot enter a user namespace, so a child makes them. It is stopped before its first instruction.
func (d sandboxDir) enterUserOwnedNamespaces(root uint32) error {
	mapping := []syscall.SysProcIDMap{{HostID: int(root), Size: idsPerPod}}
	child, err := os.StartProcess("/proc/self/exe", []string{"berth-userns"}, &os.ProcAttr{Sys: &syscall.SysProcAttr{
		Cloneflags:                 unix.CLONE_NEWUSER | unix.CLONE_NEWIPC | unix.CLONE_NEWNET | unix.CLONE_NEWUTS,
		UidMappings:                mapping,
		GidMappings:                mapping,
		GidMappingsEnableSetgroups: true,
		Ptrace:                     true,
		Pdeathsig:                  syscall.SIGKILL,
	}})
	if err != nil {
		return fmt.Errorf("making the user namespace: %w; check the sysctl user.max_user_namespaces", err)
	}
	defer func() {
		// The first wait reports that the child has stopped.
		_, _ = unix.Wait4(child.Pid, nil, 0, nil)
		_ = child.Kill()
		_, _ = child.Wait()
	}()
	for _, kind := range []string{"ipc", "net", "uts"} {
		namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/%s", child.Pid, kind))
		if err == nil {
			err = errors.Join(unix.Setns(int(namespace.Fd()), 0), namespace.Close())
		}
		if err != nil {
			return fmt.Errorf("entering the namespace %s: %w", kind, err)
		}
	}
	return holdNamespace(fmt.Sprint(child.Pid), d.path("user"))
}

// joinUsers puts a container in the pod's user namespace.
func (d sandboxDir) joinUsers(s *specs.Spec) error {
	root, err := d.mappedRoot()
	if err != nil {
		return err
	}
	if root == 0 {
		return errors.New("the pod's user namespace is gone")
	}
	s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace, Path: d.path("user")})
	s.Linux.UIDMappings = []specs.LinuxIDMapping{{HostID: root, Size: idsPerPod}}
	s.Linux.GIDMappings = s.Linux.UIDMappings
	return nil
}
