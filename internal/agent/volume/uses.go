package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
	"berth/internal/statefile"
)

// The prefixes of a Use's file and of an NFS mount, among a pod's mounts.
const usePrefix, nfsPrefix = "use.", "nfs."

// ErrNotMounted means that a volume which outlives its pod has to be mounted, or mounted again.
var ErrNotMounted = errors.New("it is not mounted")

// Kind is a sort of volume that outlives its pod.
type Kind string

// The kinds, as manifests spell them.
const (
	KindLocalPath Kind = "local-path"
	KindLocal     Kind = "local"
	KindHostPath  Kind = "hostPath"
	KindNFS       Kind = "nfs"
)

// Use says that a pod has such a volume. It lies among the pod's mounts, so it goes with them and with a reboot,
// and outlasts the agent and the root folder.
type Use struct {
	Pod    types.NamespacedName `json:"pod"`
	PodUID types.UID            `json:"podUID"`
	Volume string               `json:"volume"`
	Kind   Kind                 `json:"kind"`
	Path   string               `json:"path"`
	// Source is the PersistentVolume's name, or without one the NFS export.
	Source   string    `json:"source"`
	Claim    string    `json:"claim,omitempty"`
	ClaimUID types.UID `json:"claimUID,omitempty"`
	// Size is the PersistentVolume's capacity when the pod got it.
	Size     int64 `json:"size,omitempty"`
	ReadOnly bool  `json:"readOnly,omitempty"`
	// Ready means that the files have their group, so that containers can start.
	Ready bool `json:"ready"`
}

// Persistent reports whether a volume needs a Use.
func Persistent(volume *v1.Volume) bool {
	return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil || volume.NFS != nil
}

// PersistentVolumes are those of them that a container mounts.
func PersistentVolumes(pod *v1.Pod) (volumes []*v1.Volume) {
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; Persistent(volume) && isMounted(&pod.Spec, volume.Name) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// MountedImages are the volumes of the type image that a container mounts.
func MountedImages(pod *v1.Pod) (volumes []*v1.Volume) {
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; volume.Image != nil && isMounted(&pod.Spec, volume.Name) {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

func isMounted(spec *v1.PodSpec, volume string) bool {
	for container := range podspec.AllContainers(spec) {
		for _, mount := range container.VolumeMounts {
			if mount.Name == volume {
				return true
			}
		}
	}
	return false
}

// NFSDir is the mount point of one of the pod's NFS volumes.
func (f Folder) NFSDir(volume string) string { return filepath.Join(f.mounts, nfsPrefix+volume) }

// bindPoint is the place for a second mount of a source. One of an NFS volume is named so, as it is undone without a call to the server.
func (f Folder) bindPoint(source, name string) string {
	if strings.HasPrefix(source, f.NFSDir("")) {
		return f.NFSDir(name)
	}
	return filepath.Join(f.mounts, name)
}

func (f Folder) useFile(volume string) statefile.File[Use] {
	return statefile.File[Use]{Path: filepath.Join(f.mounts, usePrefix+volume+".json")}
}

// Use finds that of one of the pod's volumes.
func (f Folder) Use(volume string) (use Use, found bool, err error) { return f.useFile(volume).Load() }

// SaveUse records or replaces one.
func (f Folder) SaveUse(use Use) error {
	if err := os.MkdirAll(f.mounts, 0o700); err != nil {
		return fmt.Errorf("making the folder for the pod's mounts: %w", err)
	}
	return f.useFile(use.Volume).Save(use)
}

// Uses lists those of all pods on the machine.
func (l Layout) Uses() ([]Use, error) {
	pods, err := os.ReadDir(filepath.Join(l.RunDir, "mounts"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing the pods' mounts: %w", err)
	}
	var uses []Use
	for _, pod := range pods {
		folder := l.Of(types.UID(pod.Name()))
		// Only names are read, as a look at a mount would wait for its server.
		entries, err := os.ReadDir(folder.mounts)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("listing a pod's mounts: %w", err)
		}
		for _, entry := range entries {
			name, isUse := strings.CutPrefix(entry.Name(), usePrefix)
			name, isWhole := strings.CutSuffix(name, ".json")
			if !isUse || !isWhole {
				continue
			}
			use, found, err := folder.Use(name)
			if err != nil {
				return nil, err
			}
			if found {
				uses = append(uses, use)
			}
		}
	}
	return uses, nil
}

// mountedUse is for a container that is about to be created.
func (f Folder) mountedUse(volume string) (Use, error) {
	use, _, err := f.Use(volume)
	if err != nil {
		return use, err
	}
	if !use.Ready {
		return use, ErrNotMounted
	}
	if _, err := os.Stat(use.Path); err != nil {
		return use, fmt.Errorf("%w: %w", ErrNotMounted, err)
	}
	return use, nil
}
