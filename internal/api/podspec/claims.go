package podspec

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

// SetClaimDefaults fills in the spec of a PersistentVolumeClaim, or of a template for one.
func SetClaimDefaults(spec *v1.PersistentVolumeClaimSpec) {
	apifield.Fill(&spec.VolumeMode, new(v1.PersistentVolumeFilesystem))
	RoundResources(spec.Resources.Limits, spec.Resources.Requests)
}

// ValidateClaimSpec checks the spec of a PersistentVolumeClaim, or of a template for one.
func ValidateClaimSpec(at *field.Path, spec *v1.PersistentVolumeClaimSpec) field.ErrorList {
	c := &checker{}
	c.accessModes(at.Child("accessModes"), spec.AccessModes)
	c.selector(at.Child("selector"), spec.Selector)
	c.RequireIf(spec.Resources.Requests.Storage().Sign() <= 0, at.Child("resources").Key("storage"), "must request more than 0, as in requests: {storage: 1Gi}")
	c.Optional(at.Child("storageClassName"), ptr.Deref(spec.StorageClassName, ""), validation.IsDNS1123Subdomain)
	c.Optional(at.Child("volumeAttributesClassName"), ptr.Deref(spec.VolumeAttributesClassName, ""), validation.IsDNS1123Subdomain)
	apifield.OneOfIfSet(c, at.Child("volumeMode"), spec.VolumeMode, v1.PersistentVolumeFilesystem, v1.PersistentVolumeBlock)
	source := spec.DataSource
	if source != nil {
		c.dataSource(at.Child("dataSource"), *source)
	}
	if ref := spec.DataSourceRef; ref != nil {
		local := v1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
		c.dataSource(at.Child("dataSourceRef"), local)
		c.Optional(at.Child("dataSourceRef", "namespace"), ptr.Deref(ref.Namespace, ""), validation.IsDNS1123Label)
		c.ForbidIf(source != nil && (ptr.Deref(ref.Namespace, "") != "" || !apifield.Equal(*source, local)), at, "dataSource and dataSourceRef differ; remove dataSource")
	}
	return c.Errors
}

func (c *checker) accessModes(at *field.Path, modes []v1.PersistentVolumeAccessMode) {
	c.RequireIf(len(modes) == 0, at, "must hold at least one mode, such as ReadWriteOnce")
	for _, mode := range modes {
		apifield.OneOf(c, at, mode, v1.ReadWriteOnce, v1.ReadOnlyMany, v1.ReadWriteMany, v1.ReadWriteOncePod)
	}
	shared := slices.ContainsFunc(modes, func(mode v1.PersistentVolumeAccessMode) bool { return mode != v1.ReadWriteOncePod })
	c.ForbidIf(shared && slices.Contains(modes, v1.ReadWriteOncePod), at, "ReadWriteOncePod may not be combined with another mode")
}

func (c *checker) dataSource(at *field.Path, source v1.TypedLocalObjectReference) {
	c.Require(at.Child("name"), source.Name)
	c.Require(at.Child("kind"), source.Kind)
	group := ptr.Deref(source.APIGroup, "")
	c.Optional(at.Child("apiGroup"), group, validation.IsDNS1123Subdomain)
	apifield.InvalidIf(c, group == "" && source.Kind != "PersistentVolumeClaim", at, source.Kind, "must be a PersistentVolumeClaim, or have an apiGroup")
}
