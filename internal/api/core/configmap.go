package core

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const immutableDetail = "cannot change, as the object is marked immutable; delete it and create it again"

// ConfigMaps returns the catalogue entry.
func ConfigMaps() catalog.Resource {
	data := field.NewPath("data")
	binary := field.NewPath("binaryData")
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("configmaps"),
		Kind:                 "ConfigMap",
		ShortNames:           []string{"cm"},
		Namespaced:           true,
		UnconditionalUpdate:  true,
	}, &v1.ConfigMap{}, &v1.ConfigMapList{}, catalog.Rules[*v1.ConfigMap]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Validate: func(c *apifield.Checker, configMap *v1.ConfigMap) {
			size := 0
			for _, key := range slices.Sorted(maps.Keys(configMap.Data)) {
				c.Named(data.Key(key), key, validation.IsConfigMapKey)
				_, twice := configMap.BinaryData[key]
				apifield.InvalidIf(c, twice, data.Key(key), key, "is also a key of binaryData; remove one")
				size += len(configMap.Data[key])
			}
			for _, key := range slices.Sorted(maps.Keys(configMap.BinaryData)) {
				c.Named(binary.Key(key), key, validation.IsConfigMapKey)
				size += len(configMap.BinaryData[key])
			}
			c.MaxBytes(data, size, v1.MaxSecretSize)
		},
		ValidateUpdate: func(c *apifield.Checker, configMap, old *v1.ConfigMap) {
			if ptr.Deref(old.Immutable, false) {
				c.ForbidIf(!ptr.Deref(configMap.Immutable, false), field.NewPath("immutable"), immutableDetail)
				c.ForbidIf(!apifield.Equal(configMap.Data, old.Data), data, immutableDetail)
				c.ForbidIf(!apifield.Equal(configMap.BinaryData, old.BinaryData), binary, immutableDetail)
			}
		},
		Columns: []columns.Column[*v1.ConfigMap]{
			columns.Name[*v1.ConfigMap](),
			columns.Count("Data", "The number of keys.", func(configMap *v1.ConfigMap) int32 {
				return int32(len(configMap.Data) + len(configMap.BinaryData))
			}).DeclaredString(),
			columns.Age[*v1.ConfigMap](),
		},
	})
}
