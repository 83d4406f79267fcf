package podspec

import (
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

// The bounds of a service account token's life.
const (
	minTokenSeconds = 600
	maxTokenSeconds = 1 << 32
)

// storage checks the volumes and mounts that need a cluster. Of the vendors' volume kinds, which
// Berth's agent refuses by name, it checks nothing.
func (c *checker) storage(at *field.Path, spec *v1.PodSpec) {
	claimed := sets.New[string]()
	for i, volume := range spec.Volumes {
		c.clusterVolume(at.Child("volumes").Index(i), &volume.VolumeSource)
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			claimed.Insert(volume.Name)
		}
	}
	for at, container := range containersAt(at, spec) {
		paths := sets.New[string]()
		for i, device := range container.VolumeDevices {
			at := at.Child("volumeDevices").Index(i)
			apifield.InvalidIf(c, !claimed.Has(device.Name), at.Child("name"), device.Name, "must name a persistentVolumeClaim or ephemeral volume")
			c.Named(at.Child("devicePath"), device.DevicePath, withoutBacksteps)
			c.Unique(at.Child("devicePath"), device.DevicePath, paths)
			mounted := slices.ContainsFunc(container.VolumeMounts, func(mount v1.VolumeMount) bool { return mount.Name == device.Name })
			apifield.InvalidIf(c, mounted, at.Child("name"), device.Name, "is also in volumeMounts; remove one")
		}
		for i, mount := range container.VolumeMounts {
			at := at.Child("volumeMounts").Index(i).Child("recursiveReadOnly")
			apifield.OneOfIfSet(c, at, mount.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled, v1.RecursiveReadOnlyIfPossible, v1.RecursiveReadOnlyEnabled)
			if ptr.Deref(mount.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled) != v1.RecursiveReadOnlyDisabled {
				c.ForbidIf(!mount.ReadOnly, at, "needs readOnly: true")
				c.ForbidIf(ptr.Deref(mount.MountPropagation, v1.MountPropagationNone) != v1.MountPropagationNone, at, "needs mountPropagation None")
			}
		}
	}
}

func (c *checker) clusterVolume(at *field.Path, source *v1.VolumeSource) {
	if claim := source.PersistentVolumeClaim; claim != nil {
		c.Require(at.Child("persistentVolumeClaim", "claimName"), claim.ClaimName)
	}
	if nfs := source.NFS; nfs != nil {
		c.Require(at.Child("nfs", "server"), nfs.Server)
		c.Named(at.Child("nfs", "path"), nfs.Path, isAbsolute)
	}
	if csi := source.CSI; csi != nil {
		c.Require(at.Child("csi", "driver"), csi.Driver)
	}
	if ephemeral := source.Ephemeral; ephemeral != nil {
		c.claimTemplate(at.Child("ephemeral", "volumeClaimTemplate"), ephemeral.VolumeClaimTemplate)
	}
	if source.Projected != nil {
		c.projectedFiles(at.Child("projected"), source.Projected.Sources)
	}
}

func (c *checker) claimTemplate(at *field.Path, template *v1.PersistentVolumeClaimTemplate) {
	c.RequireIf(template == nil, at, "")
	if template == nil {
		return
	}
	spec := template.Spec
	at = at.Child("spec")
	c.RequireIf(len(spec.AccessModes) == 0, at.Child("accessModes"), "must hold at least one mode")
	for _, mode := range spec.AccessModes {
		apifield.OneOf(c, at.Child("accessModes"), mode, v1.ReadWriteOnce, v1.ReadOnlyMany, v1.ReadWriteMany, v1.ReadWriteOncePod)
	}
	c.RequireIf(spec.Resources.Requests.Storage().Sign() <= 0, at.Child("resources").Key("storage"), "must request more than 0")
	apifield.OneOfIfSet(c, at.Child("volumeMode"), spec.VolumeMode, v1.PersistentVolumeFilesystem, v1.PersistentVolumeBlock)
}

// projectedFiles checks tokens, and that no two sources write one file.
func (c *checker) projectedFiles(at *field.Path, sources []v1.VolumeProjection) {
	files := sets.New[string]()
	for i, source := range sources {
		if token := source.ServiceAccountToken; token != nil {
			at := at.Child("sources").Index(i).Child("serviceAccountToken")
			seconds := *token.ExpirationSeconds
			c.Named(at.Child("path"), token.Path, c.isProjectedPath)
			apifield.InvalidIf(c, seconds < minTokenSeconds || seconds > maxTokenSeconds, at.Child("expirationSeconds"), seconds, "must be between 10 minutes and 2^32 seconds")
		}
		for _, item := range slices.Concat(ptr.Deref(source.Secret, v1.SecretProjection{}).Items, ptr.Deref(source.ConfigMap, v1.ConfigMapProjection{}).Items) {
			c.Unique(at, path.Clean(item.Path), files)
		}
		for _, item := range ptr.Deref(source.DownwardAPI, v1.DownwardAPIProjection{}).Items {
			c.Unique(at, path.Clean(item.Path), files)
		}
	}
}
