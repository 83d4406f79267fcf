package podfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Mount binds a path of the node into a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// Run is one run of a container that is about to be created.
type Run struct {
	Pod       *v1.Pod
	Container *v1.Container
	Attempt   int32
	PodIPs    []string
	// ResolvConf is the node's resolver file.
	ResolvConf string
}

// Prepare makes all that a run mounts or writes to. It can be repeated, and mends a lost folder.
func (f Folder) Prepare(run Run) ([]Mount, error) {
	if err := os.MkdirAll(filepath.Dir(f.LogPath(run.Container.Name, run.Attempt)), 0o700); err != nil {
		return nil, err
	}
	var mounts []Mount
	for _, mount := range run.Container.VolumeMounts {
		index := slices.IndexFunc(run.Pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == mount.Name })
		if index < 0 {
			return nil, fmt.Errorf("volume %s is not in the pod", mount.Name)
		}
		source, err := f.prepareVolume(run.Pod.Spec.Volumes[index])
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", mount.Name, err)
		}
		mounts = append(mounts, Mount{Source: source, Target: path.Join("/", mount.MountPath), ReadOnly: mount.ReadOnly})
	}
	etc, err := f.prepareEtc(run)
	for _, file := range etc {
		if !slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == file.Target }) {
			mounts = append(mounts, file)
		}
	}
	return mounts, err
}

func (f Folder) prepareVolume(volume v1.Volume) (string, error) {
	switch {
	case volume.HostPath != nil:
		return prepareHostPath(volume.HostPath)
	case volume.EmptyDir != nil:
		dir := f.path("volumes", volume.Name)
		return dir, makeSharedDir(dir)
	}
	return "", errors.New("this type of volume is not supported")
}

// makeSharedDir makes a folder that any user may write to, whatever the umask. One that exists keeps its mode.
func makeSharedDir(dir string) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(draft, 0o777); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func prepareHostPath(source *v1.HostPathVolumeSource) (string, error) {
	kind := ptr.Deref(source.Type, v1.HostPathUnset)
	info, err := os.Stat(source.Path)
	if errors.Is(err, fs.ErrNotExist) {
		switch kind {
		case v1.HostPathUnset, v1.HostPathDirectoryOrCreate:
			err = os.MkdirAll(source.Path, 0o755)
		case v1.HostPathFileOrCreate:
			err = createEmpty(source.Path, 0o644)
		default:
			return "", fmt.Errorf("hostPath %s of type %s does not exist; create it", source.Path, kind)
		}
	} else if err == nil && !hasType(info.Mode(), kind) {
		return "", fmt.Errorf("hostPath %s is not of type %s; change the path or the type", source.Path, kind)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(source.Path)
}

func createEmpty(path string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(mode), file.Close())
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
