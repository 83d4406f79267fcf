package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/podenv"
	"berth/internal/api/podspec"
)

// prepareVolume returns the volume's path on the node.
func (f Folder) prepareVolume(sources podenv.Sources, volume v1.Volume) (string, error) {
	group := sources.Pod.Spec.SecurityContext.FSGroup
	inMemory := f.memoryDir(volume.Name)
	switch {
	case volume.HostPath != nil:
		return f.PrepareHostPath(volume.HostPath)
	case volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumMemory:
		return inMemory, f.mountMemory(inMemory, memoryVolume{size: memorySize(sources, volume.EmptyDir), mode: 0o777, group: group})
	case volume.EmptyDir != nil:
		return f.VolumeDir(volume.Name), makeSharedDir(f.VolumeDir(volume.Name), group)
	case projection(volume) != nil:
		files, err := project(sources, projection(volume))
		if err == nil {
			err = f.mountMemory(inMemory, memoryVolume{size: sources.Allocatable.Memory().Value(), mode: 0o755, group: group, readOnly: true})
		}
		if err != nil {
			return "", err
		}
		return inMemory, publish(inMemory, files, group)
	}
	return "", errors.New("this type of volume is not supported")
}

// memorySize is within the pod's limit, as the files that an earlier run has written count toward no container's.
func memorySize(sources podenv.Sources, dir *v1.EmptyDirVolumeSource) int64 {
	size := sources.Allocatable.Memory().Value()
	if limit := podspec.MemoryVolumeLimit(&sources.Pod.Spec); limit > 0 {
		size = min(size, limit)
	}
	if dir.SizeLimit != nil && !dir.SizeLimit.IsZero() {
		return min(size, dir.SizeLimit.Value())
	}
	return size
}

// makeSharedDir makes a folder that any user may write to, whatever the umask. One that exists keeps its mode.
func makeSharedDir(dir string, group *int64) error {
	_, err := os.Lstat(dir)
	if err == nil {
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("looking for the volume's folder: %w", err)
	}
	draft, mode := dir+".new", fs.ModePerm
	if group != nil {
		mode |= fs.ModeSetgid
	}
	if err := errors.Join(os.MkdirAll(draft, 0o700), os.Chown(draft, 0, int(ptr.Deref(group, 0))), os.Chmod(draft, mode)); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return fmt.Errorf("putting the volume's folder in place: %w", err)
	}
	return nil
}

// PrepareHostPath returns the path without its symlinks. It labels only what it makes.
func (f Folder) PrepareHostPath(source *v1.HostPathVolumeSource) (string, error) {
	kind := ptr.Deref(source.Type, v1.HostPathUnset)
	info, err := os.Stat(source.Path)
	if errors.Is(err, fs.ErrNotExist) {
		switch kind {
		case v1.HostPathUnset, v1.HostPathDirectoryOrCreate:
			err = os.MkdirAll(source.Path, 0o755)
		case v1.HostPathFileOrCreate:
			err = createEmpty(source.Path, 0o644)
		case v1.HostPathCharDev, v1.HostPathBlockDev:
			return "", fmt.Errorf("the device %s is missing; attach it, or load its driver", source.Path)
		default:
			return "", fmt.Errorf("hostPath %s of type %s does not exist; create it", source.Path, kind)
		}
		if err == nil {
			// The pod may need no label.
			_ = f.LabelTree(source.Path)
		}
	} else if err == nil && !hasType(info.Mode(), kind) {
		return "", fmt.Errorf("hostPath %s is not of type %s; change the path or the type", source.Path, kind)
	}
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(source.Path)
	if err != nil {
		return "", fmt.Errorf("resolving the hostPath: %w", err)
	}
	return resolved, nil
}

func createEmpty(path string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, mode)
	if err != nil {
		return fmt.Errorf("creating an empty file: %w", err)
	}
	return errors.Join(file.Chmod(mode), file.Close())
}

func isDevice(kind v1.HostPathType) bool {
	return kind == v1.HostPathCharDev || kind == v1.HostPathBlockDev
}

func hasType(mode fs.FileMode, kind v1.HostPathType) bool {
	switch kind {
	case v1.HostPathDirectory, v1.HostPathDirectoryOrCreate:
		return mode.IsDir()
	case v1.HostPathFile, v1.HostPathFileOrCreate:
		return mode.IsRegular()
	case v1.HostPathSocket:
		return mode.Type() == fs.ModeSocket
	case v1.HostPathCharDev:
		return mode.Type() == fs.ModeDevice|fs.ModeCharDevice
	case v1.HostPathBlockDev:
		return mode.Type() == fs.ModeDevice
	}
	return true
}
