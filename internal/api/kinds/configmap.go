package kinds

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

const frozen = "cannot change, as the object is marked immutable; delete it and create it again"

func configMapKind() Kind {
	data, binary := field.NewPath("data"), field.NewPath("binaryData")
	return rules[*v1.ConfigMap]{
		name: apivalidation.NameIsDNSSubdomain,
		check: func(c *checker, configMap *v1.ConfigMap) {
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
		checkUpdate: func(c *checker, configMap, old *v1.ConfigMap) {
			if ptr.Deref(old.Immutable, false) {
				c.ForbidIf(!ptr.Deref(configMap.Immutable, false), field.NewPath("immutable"), frozen)
				c.ForbidIf(!same(configMap.Data, old.Data), data, frozen)
				c.ForbidIf(!same(configMap.BinaryData, old.BinaryData), binary, frozen)
			}
		},
		columns: []column[*v1.ConfigMap]{
			nameColumn[*v1.ConfigMap](),
			countColumn("Data", "The number of keys.", func(configMap *v1.ConfigMap) int32 {
				return int32(len(configMap.Data) + len(configMap.BinaryData))
			}).declaredText(),
			ageColumn[*v1.ConfigMap](),
		},
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("configmaps"), Name: "ConfigMap", ShortNames: []string{"cm"},
		Namespaced: true, UnconditionalUpdate: true,
	}, &v1.ConfigMap{}, &v1.ConfigMapList{})
}
