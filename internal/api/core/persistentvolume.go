package core

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// PersistentVolumes returns the catalogue entry.
func PersistentVolumes() catalog.Resource {
	type volume = *v1.PersistentVolume
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("persistentvolumes"),
		Kind:                 "PersistentVolume",
		ShortNames:           []string{"pv"},
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
	}, &v1.PersistentVolume{}, &v1.PersistentVolumeList{}, catalog.Rules[volume]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(pv volume) {
			podspec.SetPersistentVolumeDefaults(&pv.Spec)
			apifield.Fill(&pv.Status.Phase, v1.VolumePending)
		},
		PrepareCreate: func(pv volume) {
			pv.Status = v1.PersistentVolumeStatus{Phase: v1.VolumePending, LastPhaseTransitionTime: new(pv.CreationTimestamp)}
		},
		PrepareUpdate: func(pv, old volume) { pv.Status = old.Status },
		Validate: func(c *apifield.Checker, pv volume) {
			c.Add(podspec.ValidatePersistentVolumeSpec(field.NewPath("spec"), &pv.Spec)...)
		},
		ValidateUpdate: validateVolumeUpdate,
		PrepareStatus:  prepareVolumeStatus,
		Columns: []columns.Column[volume]{
			columns.Name[volume](),
			columns.Text("Capacity", "The volume's size.", func(pv volume) string { return pv.Spec.Capacity.Storage().String() }),
			columns.Text("Access Modes", "How the volume can be mounted.", func(pv volume) string { return shortAccessModes(pv.Spec.AccessModes) }),
			columns.Text("Reclaim Policy", "What becomes of the volume when its claim is deleted.", func(pv volume) string {
				return string(pv.Spec.PersistentVolumeReclaimPolicy)
			}),
			columns.Text("Status", "The volume's phase.", func(pv volume) string { return phaseOrTerminating(pv, string(pv.Status.Phase)) }),
			columns.Text("Claim", "The claim that the volume is bound to, or reserved for.", func(pv volume) string {
				if claim := pv.Spec.ClaimRef; claim != nil {
					return claim.Namespace + "/" + claim.Name
				}
				return ""
			}),
			columns.Text("StorageClass", "The volume's class.", func(pv volume) string { return classOf(pv, pv.Spec.StorageClassName) }),
			columns.Text("VolumeAttributesClass", "The class of the volume's attributes.", func(pv volume) string {
				return ptr.Deref(pv.Spec.VolumeAttributesClassName, columns.Unset)
			}),
			columns.Text("Reason", "Why the volume has failed.", func(pv volume) string { return pv.Status.Reason }),
			columns.Age[volume](),
			columns.Text("VolumeMode", "Whether the volume is a filesystem or a device.", func(pv volume) string { return string(*pv.Spec.VolumeMode) }).Wide(),
		},
	})
}

func validateVolumeUpdate(c *apifield.Checker, pv, old *v1.PersistentVolume) {
	at := field.NewPath("spec")
	source := pv.Spec.PersistentVolumeSource
	if was := old.Spec.CSI; was != nil && was.ControllerExpandSecretRef == nil && source.CSI != nil {
		// This secret may be added later.
		source.CSI = source.CSI.DeepCopy()
		source.CSI.ControllerExpandSecretRef = nil
	}
	apifield.Immutable(c, at.Child("persistentvolumesource"), source, old.Spec.PersistentVolumeSource)
	apifield.Immutable(c, at.Child("volumeMode"), pv.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil {
		apifield.Immutable(c, at.Child("nodeAffinity"), pv.Spec.NodeAffinity, old.Spec.NodeAffinity)
	}
	c.ForbidIf(old.Spec.VolumeAttributesClassName != nil && pv.Spec.VolumeAttributesClassName == nil, at.Child("volumeAttributesClassName"), "may be changed, but not removed")
}

// prepareVolumeStatus times a change of the phase, unless the writer has.
func prepareVolumeStatus(pv, old *v1.PersistentVolume) {
	pv.Spec = old.Spec
	status := &pv.Status
	status.LastPhaseTransitionTime = cmp.Or(status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime)
	if status.Phase != old.Status.Phase && status.LastPhaseTransitionTime.Equal(old.Status.LastPhaseTransitionTime) {
		status.LastPhaseTransitionTime = new(metav1.Now().Rfc3339Copy())
	}
}

func shortAccessModes(modes []v1.PersistentVolumeAccessMode) string {
	var short []string
	for _, known := range []struct {
		mode  v1.PersistentVolumeAccessMode
		short string
	}{{v1.ReadWriteOnce, "RWO"}, {v1.ReadOnlyMany, "ROX"}, {v1.ReadWriteMany, "RWX"}, {v1.ReadWriteOncePod, "RWOP"}} {
		if slices.Contains(modes, known.mode) {
			short = append(short, known.short)
		}
	}
	return strings.Join(short, ",")
}

func phaseOrTerminating(object metav1.Object, phase string) string {
	if object.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

// classOf prefers the older annotation to the field, as Kubernetes does.
func classOf(object metav1.Object, named string) string {
	if annotated, set := object.GetAnnotations()[v1.BetaStorageClassAnnotation]; set {
		return annotated
	}
	return named
}
