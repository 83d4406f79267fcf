// Package persistent gives pods the volumes that outlive them, and looks after those on the node.
package persistent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume"
	"berth/internal/agent/volume/localstore"
	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
)

// Mounter is safe for concurrent use.
type Mounter struct {
	Store localstore.Store
	// Local keeps the volumes of the manifests' claims. Cluster is nil on a node without an API server.
	Local, Cluster *Keeper
	Monitor        *Monitor

	// holding makes the check for ReadWriteOncePod and the record of a use one step.
	holding sync.Mutex
}

// request is one volume of one pod.
type request struct {
	pod    *v1.Pod
	folder volume.Folder
	// claim is nil for a volume that the pod describes itself.
	claim *desired.Claim
	// use has no Kind and no Path yet, unless the pod has had the volume before.
	use volume.Use
}

// Mount comes before each run of a container. It ends with ctx, whatever a server does.
func (m *Mounter) Mount(ctx context.Context, pod *v1.Pod, config *desired.Config) error {
	defer m.Monitor.changed.Notify()
	for _, wanted := range volume.PersistentVolumes(pod) {
		if err := m.mount(ctx, pod, config, wanted); err != nil {
			return fmt.Errorf("volume %s: %w", wanted.Name, err)
		}
	}
	return nil
}

func (m *Mounter) mount(ctx context.Context, pod *v1.Pod, config *desired.Config, wanted *v1.Volume) error {
	r := request{pod: pod, folder: m.Store.Pods.Of(pod.UID)}
	earlier, _, err := r.folder.Use(wanted.Name)
	if err != nil {
		return err
	}
	if earlier.Ready && earlier.Kind != volume.KindNFS && checkFolder(earlier.Path) == nil {
		return nil
	}
	r.use = volume.Use{Pod: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, PodUID: pod.UID, Volume: wanted.Name}
	if wanted.NFS != nil {
		r.use.Source = exportOf(wanted.NFS)
		return m.mountNFS(ctx, r, wanted.NFS, nil)
	}
	name, _ := podspec.ClaimName(pod, wanted)
	r.claim = config.Claim(name)
	if r.claim == nil {
		return config.MissingClaim(pod.Namespace, name)
	}
	persistent := r.claim.Volume
	r.use.Source = persistent.Name
	r.use.Claim = name
	r.use.ClaimUID = persistent.Spec.ClaimRef.UID
	r.use.Size = persistent.Spec.Capacity.Storage().Value()
	r.use.ReadOnly = wanted.PersistentVolumeClaim != nil && wanted.PersistentVolumeClaim.ReadOnly
	if err := m.mountPersistentVolume(ctx, r); err != nil {
		return fmt.Errorf("PersistentVolume %s of claim %s: %w", persistent.Name, name, err)
	}
	return nil
}

func (m *Mounter) mountPersistentVolume(ctx context.Context, r request) error {
	spec := &r.claim.Volume.Spec
	_, isLocalPath := localpath.NodeOf(r.claim.Volume)
	switch {
	case spec.VolumeMode != nil && *spec.VolumeMode == v1.PersistentVolumeBlock:
		return errors.New("its volumeMode is Block, and Berth mounts only file systems")
	case spec.NFS != nil:
		return m.mountNFS(ctx, r, spec.NFS, spec.MountOptions)
	case len(spec.MountOptions) > 0:
		return errors.New("its mountOptions can apply only to nfs; remove them, and set them where the node mounts the disk")
	case isLocalPath:
		return m.mountLocalPath(ctx, r)
	case spec.Local != nil:
		return m.mountLocal(ctx, r, spec.Local.Path)
	case spec.HostPath != nil:
		return m.mountHostPath(r, spec.HostPath)
	}
	return errors.New("Berth mounts only local-path, local, hostPath and nfs volumes; mount this storage on the node, and use a local volume") //nolint:staticcheck // It is a name.
}

func (m *Mounter) mountLocal(ctx context.Context, r request, path string) error {
	if err := checkFolder(path); err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return fmt.Errorf("resolving its path: %w", err)
	}
	r.use.Kind = volume.KindLocal
	r.use.Path = resolved
	if err := m.hold(r); err != nil {
		return err
	}
	return m.finish(ctx, r)
}

// mountHostPath leaves the files' group alone, as Kubernetes does. It makes a missing path only the first time.
func (m *Mounter) mountHostPath(r request, source *v1.HostPathVolumeSource) error {
	had, err := m.Store.HadHostPath(r.claim.Volume.UID)
	if err != nil {
		return err
	}
	if had {
		if err := checkFolder(source.Path); errors.Is(err, localstore.ErrMissing) {
			return err
		}
	}
	r.use.Kind = volume.KindHostPath
	r.use.Ready = true
	r.use.Path, err = r.folder.PrepareHostPath(source)
	if err == nil && !had {
		err = m.Store.NoteHostPath(r.claim.Volume.UID)
	}
	if err != nil {
		return err
	}
	return m.hold(r)
}

func checkFolder(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("its folder %s %w; put it back, or mount its disk", path, localstore.ErrMissing)
	case err != nil:
		return fmt.Errorf("looking for its folder: %w", err)
	case !info.IsDir():
		return fmt.Errorf("%s is no folder; mount a device on the node, and name the mount point", path)
	}
	return nil
}

// others lists the uses of the same volume by other pods.
func (m *Mounter) others(r request) ([]volume.Use, error) {
	uses, err := m.Store.Pods.Uses()
	return slices.DeleteFunc(uses, func(use volume.Use) bool { return use.Source != r.use.Source || use.PodUID == r.pod.UID }), err
}

// hold records the use. The scheduler honours ReadWriteOncePod too, but not for a pod that names its node or was deleted by force.
func (m *Mounter) hold(r request) error {
	m.holding.Lock()
	defer m.holding.Unlock()
	if r.claim != nil && slices.Contains(r.claim.AccessModes, v1.ReadWriteOncePod) {
		others, err := m.others(r)
		if err != nil {
			return err
		}
		if len(others) > 0 {
			return fmt.Errorf("it is ReadWriteOncePod, and pod %s has it", others[0].Pod)
		}
	}
	return r.folder.SaveUse(r.use)
}

// finish gives the files their group and label. It changes nothing under another pod that already runs on them.
func (m *Mounter) finish(ctx context.Context, r request) error {
	others, err := m.others(r)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(others, func(use volume.Use) bool { return use.Ready }) {
		if err := prepareFiles(ctx, r); err != nil {
			return err
		}
	}
	r.use.Ready = true
	return r.folder.SaveUse(r.use)
}

func prepareFiles(ctx context.Context, r request) error {
	if r.use.Kind == volume.KindLocalPath {
		if err := r.folder.LabelTree(r.use.Path); err != nil {
			return err
		}
	}
	if r.use.ReadOnly {
		return nil
	}
	return applyFSGroup(ctx, r.use.Path, r.pod.Spec.SecurityContext)
}
