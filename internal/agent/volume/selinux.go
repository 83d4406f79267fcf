package volume

import (
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/selinux/go-selinux"
	"github.com/opencontainers/selinux/go-selinux/label"
	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/safefs"
)

// ContainerFileLabel is the SELinux label of files that any container may use, or "" on a node without SELinux.
func ContainerFileLabel() string {
	// It has no categories, as the runtime chooses a pod's anew for each sandbox.
	_, file, err := label.InitLabels([]string{"level:s0"})
	// A policy may name a type for containers and lack it, as Debian 12's does.
	if err != nil || file == "" || selinux.SecurityCheckContext(file) != nil {
		return ""
	}
	return file
}

// labelMounts lets a container that SELinux confines use the pod's own files on disk.
// Each start repeats it, as files can have the categories of the sandbox that made them.
func (f Folder) labelMounts(mounts ...Mount) error {
	for _, mount := range mounts {
		// The node's own folders keep their labels, which its programs depend on.
		if strings.HasPrefix(mount.Source, f.dir+"/") {
			if err := f.LabelTree(mount.Source); err != nil {
				return err
			}
		}
	}
	return nil
}

// LabelTree lets containers use the files. It leaves alone what a container has mounted there, which may be the node's.
func (f Folder) LabelTree(path string) error {
	if f.seLinuxLabel == "" {
		return nil
	}
	err := safefs.Walk(path, func(file string) error { return selinux.SetFileLabel(file, f.seLinuxLabel) })
	// Not every file system has a label for each file.
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("labelling the files for SELinux: %w", err)
	}
	return nil
}

// labelOption labels all of a file system as it is mounted. A ramfs has no other way.
func (f Folder) labelOption() string {
	if f.seLinuxLabel == "" {
		return ""
	}
	return fmt.Sprintf(",context=%q", f.seLinuxLabel)
}
