package podspec

import (
	"path"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

const maxDriverNameBytes = 63

// SetPersistentVolumeDefaults fills in the spec of a PersistentVolume. Its sources have the defaults of a pod's volumes.
func SetPersistentVolumeDefaults(spec *v1.PersistentVolumeSpec) {
	apifield.Fill(&spec.PersistentVolumeReclaimPolicy, v1.PersistentVolumeReclaimRetain)
	apifield.Fill(&spec.VolumeMode, new(v1.PersistentVolumeFilesystem))
	RoundResources(spec.Capacity)
	if spec.HostPath != nil {
		apifield.Fill(&spec.HostPath.Type, new(v1.HostPathUnset))
	}
	defaultStorage(&v1.VolumeSource{AzureDisk: spec.AzureDisk})
	if spec.ISCSI != nil {
		apifield.Fill(&spec.ISCSI.ISCSIInterface, "default")
	}
	if rbd := spec.RBD; rbd != nil {
		apifield.Fill(&rbd.RBDPool, "rbd")
		apifield.Fill(&rbd.RadosUser, "admin")
		apifield.Fill(&rbd.Keyring, "/etc/ceph/keyring")
	}
	if scaleIO := spec.ScaleIO; scaleIO != nil {
		apifield.Fill(&scaleIO.StorageMode, "ThinProvisioned")
		apifield.Fill(&scaleIO.FSType, "xfs")
	}
}

// ValidatePersistentVolumeSpec checks a spec that has its defaults. As in a pod, it checks nothing of the vendors' sources.
func ValidatePersistentVolumeSpec(at *field.Path, spec *v1.PersistentVolumeSpec) field.ErrorList {
	c := &checker{}
	c.accessModes(at.Child("accessModes"), spec.AccessModes)
	size, sized := spec.Capacity[v1.ResourceStorage]
	c.RequireIf(!sized || len(spec.Capacity) > 1, at.Child("capacity"), "must hold only the size, as in {storage: 1Gi}")
	apifield.InvalidIf(c, sized && size.Sign() <= 0, at.Child("capacity").Key("storage"), size.String(), "must be more than 0")
	reclaim := spec.PersistentVolumeReclaimPolicy
	apifield.OneOf(c, at.Child("persistentVolumeReclaimPolicy"), reclaim, v1.PersistentVolumeReclaimRetain, v1.PersistentVolumeReclaimDelete, v1.PersistentVolumeReclaimRecycle)
	c.ForbidIf(reclaim == v1.PersistentVolumeReclaimRecycle && spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/",
		at.Child("persistentVolumeReclaimPolicy"), "may not be Recycle for the hostPath /")
	c.Optional(at.Child("storageClassName"), spec.StorageClassName, validation.IsDNS1123Subdomain)
	apifield.OneOfIfSet(c, at.Child("volumeMode"), spec.VolumeMode, v1.PersistentVolumeFilesystem, v1.PersistentVolumeBlock)
	if class := spec.VolumeAttributesClassName; class != nil {
		c.Named(at.Child("volumeAttributesClassName"), *class, validation.IsDNS1123Subdomain)
		c.RequireIf(spec.CSI == nil, at.Child("csi"), "volumeAttributesClassName needs it")
	}
	c.persistentSource(at, &spec.PersistentVolumeSource)
	c.RequireIf(spec.Local != nil && spec.NodeAffinity == nil, at.Child("nodeAffinity"), "a local volume must say which node has it")
	if spec.NodeAffinity != nil {
		c.volumeNodes(at.Child("nodeAffinity", "required"), spec.NodeAffinity.Required)
	}
	return c.Errors
}

func (c *checker) persistentSource(at *field.Path, source *v1.PersistentVolumeSource) {
	exactlyOne(c, at, source)
	if source.HostPath != nil {
		c.volumeSource(at, &v1.VolumeSource{HostPath: source.HostPath})
	}
	c.clusterVolume(at, &v1.VolumeSource{NFS: source.NFS})
	if source.Local != nil {
		c.Named(at.Child("local", "path"), source.Local.Path, withoutBacksteps)
	}
	if csi := source.CSI; csi != nil {
		c.Named(at.Child("csi", "driver"), strings.ToLower(csi.Driver), validation.IsDNS1123Subdomain)
		c.MaxBytes(at.Child("csi", "driver"), len(csi.Driver), maxDriverNameBytes)
		c.Require(at.Child("csi", "volumeHandle"), csi.VolumeHandle)
	}
}

func (c *checker) volumeNodes(at *field.Path, required *v1.NodeSelector) {
	c.RequireIf(required == nil, at, "must select the nodes that can mount the volume")
	if required == nil {
		return
	}
	at = at.Child("nodeSelectorTerms")
	c.RequireIf(len(required.NodeSelectorTerms) == 0, at, "must hold at least one term")
	for i, term := range required.NodeSelectorTerms {
		c.nodeTerm(at.Index(i), term)
	}
}
