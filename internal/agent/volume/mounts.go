package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/resolver"
	"berth/internal/agent/podenv"
)

// Mount becomes a runtime.Mount, which this package may not import.
type Mount struct {
	Source, Target string
	ReadOnly       bool
	Propagation    string
	// Device means that the container may open the source, which is one.
	Device bool
}

// Run is one run of a container that is about to be created.
type Run struct {
	podenv.Sources
	Container *v1.Container
	Attempt   int32
	// Env expands subPathExpr.
	Env          *podenv.Env
	Resolver     *resolver.File
	ImageVolumes ImageVolumes
	// MountedImages are the paths of the pod's volumes of the type image, by name.
	MountedImages map[string]string
}

// Prepare makes all that a run mounts or writes to. It can be repeated, and repairs a lost folder.
func (f Folder) Prepare(run Run) ([]Mount, error) {
	var mounts []Mount
	for i, wanted := range run.Container.VolumeMounts {
		mount, err := f.prepareMount(run, i, wanted)
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", wanted.Name, err)
		}
		mounts = append(mounts, mount)
	}
	if err := makeMountPoints(run, mounts); err != nil {
		return nil, err
	}
	mounts, err := f.addImageVolumes(run, mounts)
	if err != nil {
		return nil, err
	}
	message := f.MessagePath(run.Container.Name, run.Attempt)
	if err := os.MkdirAll(filepath.Dir(message), 0o700); err != nil {
		return nil, fmt.Errorf("making the folder for the termination message: %w", err)
	}
	if err := createEmpty(message, 0o666); err != nil {
		return nil, err
	}
	if err := f.Log(types.NamespacedName{Namespace: run.Pod.Namespace, Name: run.Pod.Name}, run.Container.Name, run.Attempt).prepare(); err != nil {
		return nil, err
	}
	files, err := f.prepareEtc(run)
	// On a /dev from the node, the mount point would be made in the node's own /dev.
	if !slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == "/dev" }) {
		files = append(files, Mount{Source: message, Target: path.Join("/", run.Container.TerminationMessagePath)})
	}
	for _, file := range files {
		if !slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == file.Target }) {
			mounts = append(mounts, file)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := f.labelMounts(mounts...); err != nil {
		return nil, err
	}
	return mounts, f.containNestedMounts(run.Container.Name, mounts)
}

func (f Folder) prepareMount(run Run, index int, wanted v1.VolumeMount) (mount Mount, err error) {
	position := slices.IndexFunc(run.Pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == wanted.Name })
	if position < 0 {
		return mount, fs.ErrNotExist
	}
	volume := run.Pod.Spec.Volumes[position]
	mount = Mount{Target: path.Join("/", wanted.MountPath), ReadOnly: wanted.ReadOnly || projection(volume) != nil}
	switch ptr.Deref(wanted.MountPropagation, v1.MountPropagationNone) {
	case v1.MountPropagationHostToContainer:
		mount.Propagation = "rslave"
	case v1.MountPropagationBidirectional:
		mount.Propagation = bidirectional
	}
	switch {
	case volume.Image != nil:
		mount.Source, mount.ReadOnly = run.MountedImages[volume.Name], true
		if _, gone := os.Stat(mount.Source); gone != nil {
			err = ErrNotMounted
		}
	case Persistent(&volume):
		var use Use
		use, err = f.mountedUse(volume.Name)
		mount.Source = use.Path
		mount.ReadOnly = mount.ReadOnly || use.ReadOnly
	default:
		mount.Source, err = f.prepareVolume(run.Sources, volume)
		mount.Device = volume.HostPath != nil && isDevice(ptr.Deref(volume.HostPath.Type, v1.HostPathUnset))
	}
	if err != nil || wanted.SubPath+wanted.SubPathExpr == "" {
		return mount, err
	}
	// The mount of the subPath is not in the pod's folder.
	if err := f.labelMounts(mount); err != nil {
		return mount, err
	}
	subPath := wanted.SubPath
	if wanted.SubPathExpr != "" {
		subPath, err = run.Env.ExpandFully(wanted.SubPathExpr)
		if err != nil {
			return mount, fmt.Errorf("subPathExpr: %w", err)
		}
	}
	bound := f.bindPoint(mount.Source, fmt.Sprintf("subpath.%s.%d", run.Container.Name, index))
	err = bindSubPath(mount.Source, subPath, bound)
	mount.Source = bound
	if err != nil {
		// An expanded path may hold a Secret's value, so the error names the path as written.
		return mount, fmt.Errorf("subPath %q: %w", wanted.SubPath+wanted.SubPathExpr, err)
	}
	return mount, nil
}

// makeMountPoints serves volumes that are mounted within one of Berth's own. That may be read-only, and then the runtime cannot.
func makeMountPoints(run Run, mounts []Mount) error {
	for i, outer := range mounts {
		name := run.Container.VolumeMounts[i].Name
		if !outer.ReadOnly || slices.ContainsFunc(run.Pod.Spec.Volumes, func(v v1.Volume) bool {
			return v.Name == name && (v.HostPath != nil || v.Image != nil || Persistent(&v))
		}) {
			continue
		}
		for _, inner := range mounts {
			if relative, within := strings.CutPrefix(inner.Target, outer.Target+"/"); within {
				if err := makeMountPoint(outer.Source, relative, inner.Source); err != nil {
					return fmt.Errorf("making the mount point %s: %w", inner.Target, err)
				}
			}
		}
	}
	return nil
}

func makeMountPoint(volume, relative, source string) (err error) {
	root, err := os.OpenRoot(volume)
	if err != nil {
		return fmt.Errorf("opening the volume: %w", err)
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	_, err = root.Lstat(relative)
	if err == nil {
		return nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("looking for the mount point: %w", err)
	}
	info, err := os.Stat(source)
	if err != nil {
		return fmt.Errorf("looking at what is mounted: %w", err)
	}
	if info.IsDir() {
		if err := root.MkdirAll(relative, 0o755); err != nil {
			return fmt.Errorf("making the mount point: %w", err)
		}
		return nil
	}
	return errors.Join(root.MkdirAll(path.Dir(relative), 0o755), root.WriteFile(relative, nil, 0o644))
}
