// Package volume lays out a pod's folders and prepares what its containers mount.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume/safefs"
)

const folderPrefix = "berth-"

// The entries of a pod's folder that hold its data.
const volumesName, imageVolumesName = "volumes", "image-volumes"

// Layout says where pods' files are.
type Layout struct {
	// Root is the agent's root folder.
	Root string
	// RunDir holds the mounts that Berth makes. They are kept out of Root, so that
	// a person who deletes that folder cannot delete through them.
	RunDir string
	// PodLogsDir and LogLinksDir are the kubelet's /var/log/pods and /var/log/containers. Without them, no log has a place.
	PodLogsDir, LogLinksDir string
	// SELinuxLabel is for the files that Berth makes for containers: ContainerFileLabel, or "" for none.
	SELinuxLabel string
}

// Folder is the place of one pod's files. They may not exist.
type Folder struct {
	uid               types.UID
	dir, mounts       string
	podLogs, logLinks string
	seLinuxLabel      string
}

// Of returns a pod's folder.
func (l Layout) Of(uid types.UID) Folder {
	return Folder{
		uid:          uid,
		podLogs:      l.PodLogsDir,
		logLinks:     l.LogLinksDir,
		dir:          filepath.Join(l.Root, "pods", folderPrefix+string(uid)),
		mounts:       filepath.Join(l.RunDir, "mounts", string(uid)),
		seLinuxLabel: l.SELinuxLabel,
	}
}

// Pods lists the pods that have a folder.
func (l Layout) Pods() ([]types.UID, error) {
	entries, err := os.ReadDir(filepath.Join(l.Root, "pods"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var uids []types.UID
	for _, entry := range entries {
		// The root folder might be shared by mistake, say with a kubelet. Its folders are not ours to remove.
		if uid, ours := strings.CutPrefix(entry.Name(), folderPrefix); ours && entry.IsDir() {
			uids = append(uids, types.UID(uid))
		}
	}
	if err != nil {
		return uids, fmt.Errorf("listing the pods' folders: %w", err)
	}
	return uids, nil
}

func (f Folder) path(elements ...string) string {
	return filepath.Join(f.dir, filepath.Join(elements...))
}

// Dir holds all of the pod's files that are on disk, but its logs.
func (f Folder) Dir() string { return f.dir }

// Create makes the folder, by which Layout.Pods finds the pod.
func (f Folder) Create() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return fmt.Errorf("making the pod's folder: %w", err)
	}
	return nil
}

// StatePath is the file for what neither the runtime nor the labels can hold.
func (f Folder) StatePath() string { return f.path("state.json") }

// KeptSpecPath is the file for the spec of a pod that runs on while its edited version cannot start.
func (f Folder) KeptSpecPath() string { return f.path("kept-spec.json") }

// LastRunsPath is the file that says which containers have run, for a pod that does not always restart them.
func (f Folder) LastRunsPath() string { return f.path("last-runs.json") }

// VolumeDir is the folder of an emptyDir on disk.
func (f Folder) VolumeDir(volume string) string { return f.path(volumesName, volume) }

// ImageVolumesDir holds the folders that a container's image declares with VOLUME.
func (f Folder) ImageVolumesDir(container string) string { return f.path(imageVolumesName, container) }

// ContainerDir holds the files of all runs of a container.
func (f Folder) ContainerDir(container string) string { return f.path("containers", container) }

func (f Folder) runDir(container string, attempt int32) string {
	return filepath.Join(f.ContainerDir(container), strconv.Itoa(int(attempt)))
}

// MessagePath is the file for the termination message of one run of a container.
func (f Folder) MessagePath(container string, attempt int32) string {
	return filepath.Join(f.runDir(container, attempt), "termination-message")
}

// RemoveRun removes the files of one run of a container.
func (f Folder) RemoveRun(container string, attempt int32) error {
	return errors.Join(f.removeLogs(container, strconv.Itoa(int(attempt))), safefs.RemoveAll(f.runDir(container, attempt)))
}

// RemoveContainer removes those of all its runs, and its image's volumes.
func (f Folder) RemoveContainer(container string) error {
	return errors.Join(f.removeLogs(container, ""), safefs.RemoveAll(f.ContainerDir(container)), safefs.RemoveAll(f.ImageVolumesDir(container)))
}

// RemoveVolumes removes the pod's own volumes, and lets go of those that outlive it.
func (f Folder) RemoveVolumes() error {
	return errors.Join(f.removeMounts(), safefs.RemoveAll(f.path(volumesName)), safefs.RemoveAll(f.path(imageVolumesName)))
}

// Remove undoes Berth's own mounts and removes the folder, except what others have mounted in it: see safefs.ErrMounted.
func (f Folder) Remove() error {
	// The state goes last: until the data is gone, a restart must know that the pod was being removed.
	if err := f.Empty(false); err != nil && !errors.Is(err, safefs.ErrMounted) {
		return err
	}
	return safefs.RemoveAll(f.dir)
}

// Empty is Remove, but for the state file and, if asked, the volumes on disk.
func (f Folder) Empty(keepVolumes bool) error {
	if err := f.unmountAll(); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	errs := []error{err, safefs.RemoveAll(f.mounts), f.removeLogs("", "")}
	for _, entry := range entries {
		if keepVolumes && (entry.Name() == volumesName || entry.Name() == imageVolumesName) {
			continue
		}
		// The worker may be replacing the state through a draft.
		if path := f.path(entry.Name()); !strings.HasPrefix(path, f.StatePath()) {
			errs = append(errs, safefs.RemoveAll(path))
		}
	}
	return errors.Join(errs...)
}

func (f Folder) removeMounts() error {
	if err := f.unmountAll(); err != nil {
		return err
	}
	return safefs.RemoveAll(f.mounts)
}

func (f Folder) unmountAll() error {
	entries, err := os.ReadDir(f.mounts)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("listing the pod's mounts: %w", err)
	}
	for _, entry := range entries {
		undo := unmount
		// Any other call would wait for the server, which may be the reason for the pod's removal.
		if strings.HasPrefix(entry.Name(), nfsPrefix) {
			undo = safefs.Unmount
		}
		if err := undo(filepath.Join(f.mounts, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

// unmount first stops the mount from passing on events, so that mounts below the original of a bind stay.
func unmount(path string) error {
	// This fails where nothing is mounted.
	_ = unix.Mount("", path, "", unix.MS_REC|unix.MS_SLAVE, "")
	return safefs.Unmount(path)
}
