package storage

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// DefaultClassAnnotation is "true" on the class of the claims that name none.
const DefaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

const (
	betaDefaultClassAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
	maxParameters              = 512
	maxParameterBytes          = 256 << 10
)

// StorageClasses returns the catalogue entry.
func StorageClasses() catalog.Resource {
	type storageClass = *storagev1.StorageClass
	name := columns.Text("Name", "The class's name, and whether it is the default.", func(class storageClass) string {
		if IsDefault(class) {
			return class.Name + " (default)"
		}
		return class.Name
	})
	name.Format = "name"
	return catalog.Define(catalog.Resource{
		GroupVersionResource: storagev1.SchemeGroupVersion.WithResource("storageclasses"),
		Kind:                 "StorageClass",
		ShortNames:           []string{"sc"},
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
	}, &storagev1.StorageClass{}, &storagev1.StorageClassList{}, catalog.Rules[storageClass]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(class storageClass) {
			apifield.Fill(&class.ReclaimPolicy, new(v1.PersistentVolumeReclaimDelete))
			apifield.Fill(&class.VolumeBindingMode, new(storagev1.VolumeBindingImmediate))
		},
		Validate: validateClass,
		ValidateUpdate: func(c *apifield.Checker, class, old storageClass) {
			apifield.Immutable(c, field.NewPath("provisioner"), class.Provisioner, old.Provisioner)
			apifield.Immutable(c, field.NewPath("parameters"), class.Parameters, old.Parameters)
			apifield.Immutable(c, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, old.ReclaimPolicy)
			apifield.Immutable(c, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, old.VolumeBindingMode)
		},
		Columns: []columns.Column[storageClass]{
			name,
			columns.Text("Provisioner", "What makes the class's volumes.", func(class storageClass) string { return class.Provisioner }),
			columns.Text("ReclaimPolicy", "What becomes of a volume when its claim is deleted.", func(class storageClass) string { return string(*class.ReclaimPolicy) }),
			columns.Text("VolumeBindingMode", "When a claim gets its volume.", func(class storageClass) string { return string(*class.VolumeBindingMode) }),
			columns.Flag("AllowVolumeExpansion", "Whether a claim can grow.", func(class storageClass) bool { return ptr.Deref(class.AllowVolumeExpansion, false) }).DeclaredString(),
			columns.Age[storageClass](),
		},
	})
}

// IsDefault reports whether a class is marked as that of the claims that name none.
func IsDefault(class *storagev1.StorageClass) bool {
	return class.Annotations[DefaultClassAnnotation] == "true" || class.Annotations[betaDefaultClassAnnotation] == "true"
}

func validateClass(c *apifield.Checker, class *storagev1.StorageClass) {
	c.Named(field.NewPath("provisioner"), strings.ToLower(class.Provisioner), content.IsLabelKey)
	apifield.OneOfIfSet(c, field.NewPath("reclaimPolicy"), class.ReclaimPolicy, v1.PersistentVolumeReclaimDelete, v1.PersistentVolumeReclaimRetain)
	apifield.OneOfIfSet(c, field.NewPath("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	at := field.NewPath("parameters")
	size := 0
	for key, value := range class.Parameters {
		c.ForbidIf(key == "", at, "may not have an empty key")
		size += len(key) + len(value)
	}
	c.MaxItems(at, len(class.Parameters), maxParameters)
	c.MaxBytes(at, size, maxParameterBytes)
	terms := sets.New[string]()
	for i, term := range class.AllowedTopologies {
		at := field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions")
		c.Unique(at, validateTopology(c, at, term.MatchLabelExpressions), terms)
	}
}

// validateTopology returns a text that is the same for terms which differ only in their order.
func validateTopology(c *apifield.Checker, at *field.Path, requirements []v1.TopologySelectorLabelRequirement) string {
	keys := sets.New[string]()
	valuesOf := map[string][]string{}
	for i, requirement := range requirements {
		at := at.Index(i)
		c.Named(at.Child("key"), requirement.Key, content.IsLabelKey)
		c.Unique(at.Child("key"), requirement.Key, keys)
		c.RequireIf(len(requirement.Values) == 0, at.Child("values"), "must hold at least one value")
		values := sets.New[string]()
		for j, value := range requirement.Values {
			c.Unique(at.Child("values").Index(j), value, values)
		}
		valuesOf[requirement.Key] = sets.List(values)
	}
	return fmt.Sprint(valuesOf)
}
