package core

import (
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// PersistentVolumeClaims returns the catalogue entry.
func PersistentVolumeClaims() catalog.Resource {
	type claim = *v1.PersistentVolumeClaim
	ifBound := func(cell func(claim) string) func(claim) string {
		return func(pvc claim) string {
			if pvc.Spec.VolumeName == "" {
				return ""
			}
			return cell(pvc)
		}
	}
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"),
		Kind:                 "PersistentVolumeClaim",
		ShortNames:           []string{"pvc"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
	}, &v1.PersistentVolumeClaim{}, &v1.PersistentVolumeClaimList{}, catalog.Rules[claim]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      DefaultClaim,
		PrepareCreate: func(pvc claim) {
			pvc.Status = v1.PersistentVolumeClaimStatus{Phase: v1.ClaimPending}
			mirrorDataSource(&pvc.Spec)
		},
		PrepareUpdate: func(pvc, old claim) {
			pvc.Status = old.Status
			mirrorDataSource(&pvc.Spec)
		},
		Validate: func(c *apifield.Checker, pvc claim) {
			c.Add(podspec.ValidateClaimSpec(field.NewPath("spec"), &pvc.Spec)...)
		},
		ValidateUpdate: validateClaimUpdate,
		PrepareStatus:  func(pvc, old claim) { pvc.Spec = old.Spec },
		ValidateStatus: validateClaimStatus,
		Columns: []columns.Column[claim]{
			columns.Name[claim](),
			columns.Text("Status", "The claim's phase.", func(pvc claim) string { return phaseOrTerminating(pvc, string(pvc.Status.Phase)) }),
			columns.Text("Volume", "The volume that the claim is bound to.", func(pvc claim) string { return pvc.Spec.VolumeName }),
			columns.Text("Capacity", "The size of that volume.", ifBound(func(pvc claim) string { return pvc.Status.Capacity.Storage().String() })),
			columns.Text("Access Modes", "How that volume can be mounted.", ifBound(func(pvc claim) string { return shortAccessModes(pvc.Status.AccessModes) })),
			columns.Text("StorageClass", "The class that the claim asks for.", func(pvc claim) string { return classOf(pvc, ptr.Deref(pvc.Spec.StorageClassName, "")) }),
			columns.Text("VolumeAttributesClass", "The class of attributes that the claim asks for.", func(pvc claim) string {
				return ptr.Deref(pvc.Spec.VolumeAttributesClassName, columns.Unset)
			}),
			columns.Age[claim](),
			columns.Text("VolumeMode", "Whether the claim is for a filesystem or a device.", func(pvc claim) string { return string(*pvc.Spec.VolumeMode) }).Wide(),
		},
	})
}

// DefaultClaim fills in a claim, or a StatefulSet's template for one.
func DefaultClaim(claim *v1.PersistentVolumeClaim) {
	podspec.SetClaimDefaults(&claim.Spec)
	apifield.Fill(&claim.Status.Phase, v1.ClaimPending)
	podspec.RoundResources(claim.Status.Capacity, claim.Status.AllocatedResources)
}

// mirrorDataSource copies whichever of the older and the newer field is set to the other.
func mirrorDataSource(spec *v1.PersistentVolumeClaimSpec) {
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source != nil && ref == nil:
		spec.DataSourceRef = &v1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
	case source == nil && ref != nil && ptr.Deref(ref.Namespace, "") == "":
		spec.DataSource = &v1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	}
}

func validateClaimUpdate(c *apifield.Checker, claim, old *v1.PersistentVolumeClaim) {
	at := field.NewPath("spec")
	// allowed is the old spec with each change that is allowed.
	allowed := old.Spec.DeepCopy()
	apifield.Fill(&allowed.VolumeName, claim.Spec.VolumeName)
	annotated, wasAnnotated := old.Annotations[v1.BetaStorageClassAnnotation]
	class := claim.Spec.StorageClassName
	classAdded := allowed.StorageClassName == nil && class != nil && (!wasAnnotated || annotated == *class)
	if classAdded {
		allowed.StorageClassName = class
	}
	// The annotation may go in the write that moves its value to the field.
	if now, isAnnotated := claim.Annotations[v1.BetaStorageClassAnnotation]; isAnnotated || !classAdded {
		apifield.Immutable(c, field.NewPath("metadata", "annotations").Key(v1.BetaStorageClassAnnotation), now, annotated)
	}
	size := claim.Spec.Resources.Requests.Storage()
	if old.Status.Phase == v1.ClaimBound && allowed.Resources.Requests != nil {
		allowed.Resources.Requests[v1.ResourceStorage] = *size
		allowed.VolumeAttributesClassName = claim.Spec.VolumeAttributesClassName
	}
	c.ForbidIf(!apifield.Equal(&claim.Spec, allowed), at,
		"is immutable, but for resources.requests.storage and volumeAttributesClassName of a bound claim; delete the claim and create it again to change the rest")
	// An expansion that has not happened yet may be cut back.
	c.ForbidIf(size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0,
		at.Child("resources", "requests", "storage"), "must be more than status.capacity, as a volume cannot shrink")
	c.ForbidIf(old.Status.CurrentVolumeAttributesClassName != nil && ptr.Deref(old.Spec.VolumeAttributesClassName, "") != "" && ptr.Deref(claim.Spec.VolumeAttributesClassName, "") == "",
		at.Child("volumeAttributesClassName"), "may be changed, but not removed once it has been applied")
}

func validateClaimStatus(c *apifield.Checker, claim, _ *v1.PersistentVolumeClaim) {
	at := field.NewPath("status")
	for name, list := range map[string]v1.ResourceList{"capacity": claim.Status.Capacity, "allocatedResources": claim.Status.AllocatedResources} {
		for resource, quantity := range list {
			apifield.InvalidIf(c, quantity.Sign() < 0, at.Child(name).Key(string(resource)), quantity.String(), "must be greater than or equal to 0")
		}
	}
	for _, status := range claim.Status.AllocatedResourceStatuses {
		apifield.OneOf(c, at.Child("allocatedResourceStatuses"), status, v1.PersistentVolumeClaimControllerResizeInProgress, v1.PersistentVolumeClaimControllerResizeInfeasible,
			v1.PersistentVolumeClaimNodeResizePending, v1.PersistentVolumeClaimNodeResizeInProgress, v1.PersistentVolumeClaimNodeResizeInfeasible)
	}
}
