package volume

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/volume/safefs"
)

// ImageVolumes are the folders that a container's image declares with VOLUME.
type ImageVolumes struct {
	Paths []string
	// Resolved says where each of them, and each of the container's mount paths, leads through the image's symlinks.
	Resolved map[string]string
	// RuntimeMounts means that the runtime would put storage of its own on each that is not the very path of a mount.
	RuntimeMounts bool
	// Copy fills an empty folder with what a volume starts out with.
	Copy func(path, to string) error
}

// InPodFolder picks the paths whose data is in none of the container's volume mounts.
func (v ImageVolumes) InPodFolder(container *v1.Container) []string {
	var paths []string
	for _, declared := range v.Paths {
		if index, _ := v.holder(declared, container); index < 0 {
			paths = append(paths, declared)
		}
	}
	return paths
}

// holder returns the index of the innermost volume mount that holds a volume's data and the path within it, or -1.
func (v ImageVolumes) holder(declared string, container *v1.Container) (index int, relative string) {
	// A mount hides the symlinks below it, so the paths as they are written come first.
	index, relative = innermost(declared, container, func(name string) string { return name })
	if index < 0 {
		index, relative = innermost(v.Resolved[declared], container, func(name string) string { return v.Resolved[name] })
	}
	// Where the runtime makes each volume writable, its users count on that.
	if index >= 0 && v.RuntimeMounts && relative != "" && container.VolumeMounts[index].ReadOnly {
		return -1, ""
	}
	return index, relative
}

func innermost(name string, container *v1.Container, resolve func(string) string) (index int, relative string) {
	index = -1
	for i, mount := range container.VolumeMounts {
		if rest, inside := within(resolve(path.Join("/", mount.MountPath)), name); inside && (index < 0 || len(rest) < len(relative)) {
			index, relative = i, rest
		}
	}
	return index, relative
}

// within gives "" for the folder itself.
func within(folder, name string) (relative string, inside bool) {
	relative, inside = strings.CutPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
	return strings.TrimSuffix(relative, "/"), inside
}

// imageVolumeName is a stored format.
func imageVolumeName(declared string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(declared)))
}

// KeepImageVolumes makes the folder of each volume that the pod's folder holds, for the container's first run.
// Later runs find it as the last one left it.
func (f Folder) KeepImageVolumes(container *v1.Container, volumes ImageVolumes) error {
	for _, declared := range volumes.InPodFolder(container) {
		if err := f.keepImageVolume(container.Name, volumes, declared); err != nil {
			return fmt.Errorf("the image's volume %q: %w", declared, err)
		}
	}
	return nil
}

// addImageVolumes takes the mounts of the container's volumeMounts, in their order.
func (f Folder) addImageVolumes(run Run, volumeMounts []Mount) ([]Mount, error) {
	volumes := run.ImageVolumes
	if err := f.KeepImageVolumes(run.Container, volumes); err != nil {
		return nil, err
	}
	mounts := slices.Clone(volumeMounts)
	for _, declared := range volumes.Paths {
		switch index, relative := volumes.holder(declared, run.Container); {
		case index < 0:
			mounts = append(mounts, Mount{Source: f.imageVolumeDir(run.Container.Name, declared), Target: declared})
			// Mounts are made in the order of their paths as written, so one that a symlink leads into the volume would be hidden by it.
			for i, mount := range volumeMounts {
				if rest, inside := within(volumes.Resolved[declared], volumes.Resolved[mount.Target]); inside {
					mounts[i].Target = path.Join(declared, rest)
				}
			}
		case volumes.RuntimeMounts && volumeMounts[index].Target != declared:
			mount, err := f.bindWithinVolume(run, declared, volumeMounts[index], relative)
			if err != nil {
				return nil, fmt.Errorf("the image's volume %q: %w", declared, err)
			}
			mounts = append(mounts, mount)
		}
	}
	return mounts, nil
}

func (f Folder) imageVolumeDir(container, declared string) string {
	return filepath.Join(f.ImageVolumesDir(container), imageVolumeName(declared))
}

func (f Folder) keepImageVolume(container string, volumes ImageVolumes, declared string) error {
	folder := f.imageVolumeDir(container, declared)
	_, err := os.Lstat(folder)
	if err == nil {
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("looking for its folder: %w", err)
	}
	draft, err := f.draftImageVolume(container, volumes, declared)
	if err != nil {
		return err
	}
	if err := os.Rename(draft, folder); err != nil {
		return fmt.Errorf("putting the copy in place: %w", err)
	}
	return nil
}

func (f Folder) draftImageVolume(container string, volumes ImageVolumes, declared string) (string, error) {
	draft := filepath.Join(f.ImageVolumesDir(container), "draft")
	if err := errors.Join(safefs.RemoveAll(draft), os.MkdirAll(draft, 0o700), os.Chmod(draft, 0o755)); err != nil {
		return "", err
	}
	return draft, volumes.Copy(declared, draft)
}

// bindWithinVolume mounts a part of one of the pod's volumes once more, so that the runtime does not hide it under storage that goes with the run.
func (f Folder) bindWithinVolume(run Run, declared string, volume Mount, relative string) (Mount, error) {
	mount := volume
	mount.Target = declared
	if relative == "" {
		return mount, nil
	}
	if !volume.ReadOnly {
		if err := f.fillWithinVolume(run, declared, volume.Source, relative); err != nil {
			return Mount{}, err
		}
	}
	mount.Source = f.bindPoint(volume.Source, fmt.Sprintf("image-volume.%s.%s", run.Container.Name, imageVolumeName(declared)))
	return mount, bindSubPath(volume.Source, relative, mount.Source)
}

// fillWithinVolume gives a folder that nobody has used the contents and the owner that the runtime's own storage would have.
func (f Folder) fillWithinVolume(run Run, declared, volume, relative string) (err error) {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	if !isUnused(root.FS(), relative) {
		return nil
	}
	draft, err := f.draftImageVolume(run.Container.Name, run.ImageVolumes, declared)
	if err != nil {
		return err
	}
	if !isUnused(os.DirFS(draft), ".") {
		if err := safefs.CopyInto(root, relative, draft); err != nil {
			return err
		}
	}
	return safefs.RemoveAll(draft)
}

// isUnused holds for a folder that is missing, or empty and root's, as a mount point is.
func isUnused(tree fs.FS, name string) bool {
	info, err := fs.Lstat(tree, name)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	if user, group := safefs.Owner(info); !info.IsDir() || user != 0 || group != 0 {
		return false
	}
	entries, err := fs.ReadDir(tree, name)
	return err == nil && len(entries) == 0
}
