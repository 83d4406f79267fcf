// Package apiextensions has the rules of CustomResourceDefinitions. They are the library's, which works on a type of its own.
package apiextensions

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	internal "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresourcedefinition"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

type definition = v1.CustomResourceDefinition

// Definitions returns the catalogue entry. It takes the other groups that the server has built in.
func Definitions(builtInGroups []string) catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("customresourcedefinitions"),
		Kind:                 "CustomResourceDefinition",
		ShortNames:           []string{"crd", "crds"},
		Categories:           []string{"api-extensions"},
		Policy:               true,
	}, &definition{}, &v1.CustomResourceDefinitionList{}, catalog.Rules[*definition]{
		Default: v1.SetObjectDefaults_CustomResourceDefinition,
		PrepareCreate: func(object *definition) {
			object.Status = v1.CustomResourceDefinitionStatus{}
			object.Generation = 1
			noteStorageVersion(object)
		},
		PrepareUpdate: func(object, old *definition) {
			object.Status = *old.Status.DeepCopy()
			catalog.NextGeneration(object, old, equality.Semantic.DeepEqual(object.Spec, old.Spec))
			noteStorageVersion(object)
		},
		ValidateCreate: func(c *apifield.Checker, object *definition) {
			group := object.Spec.Group
			apifield.InvalidIf(c, group == v1.GroupName || slices.Contains(builtInGroups, group), field.NewPath("spec", "group"), group,
				"is built in, so its custom resources would never be served; choose another group")
			if converted := toInternal(c, object); converted != nil {
				c.Add(validation.ValidateCustomResourceDefinition(context.Background(), converted)...)
			}
		},
		ValidateUpdate: validateChange(validation.ValidateCustomResourceDefinitionUpdate),
		PrepareStatus:  func(object, old *definition) { object.Spec = old.Spec },
		ValidateStatus: validateChange(validation.ValidateUpdateCustomResourceDefinitionStatus),
		Warnings:       warnings,
		Columns:        []columns.Column[*definition]{columns.Name[*definition](), columns.CreatedAt[*definition]()},
	})
}

// noteStorageVersion keeps a version from being removed while objects may be stored in it.
func noteStorageVersion(object *definition) {
	if version, err := apihelpers.GetCRDStorageVersion(object); err == nil && !apihelpers.IsStoredVersion(object, version) {
		object.Status.StoredVersions = append(object.Status.StoredVersions, version)
	}
}

// toInternal returns nil for a definition that it has reported.
func toInternal(c *apifield.Checker, object *definition) *internal.CustomResourceDefinition {
	converted := &internal.CustomResourceDefinition{}
	if err := v1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(object, converted, nil); err != nil {
		c.Add(field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error()))
		return nil
	}
	return converted
}

func validateChange(validate func(ctx context.Context, object, old *internal.CustomResourceDefinition) field.ErrorList) func(*apifield.Checker, *definition, *definition) {
	return func(c *apifield.Checker, object, old *definition) {
		next, stored := toInternal(c, object), toInternal(c, old)
		if next == nil || stored == nil {
			return
		}
		// The library checks the metadata too, and its errors are there already.
		c.Add(slices.DeleteFunc(validate(context.Background(), next, stored), func(found *field.Error) bool {
			return slices.ContainsFunc(c.Errors, func(known *field.Error) bool { return known.Error() == found.Error() })
		})...)
	}
}

// warnings is called only for a valid definition.
func warnings(object, old *definition) []string {
	rules := customresourcedefinition.NewStrategy(nil)
	c := &apifield.Checker{}
	if old == nil {
		return rules.WarningsOnCreate(context.Background(), toInternal(c, object))
	}
	return rules.WarningsOnUpdate(context.Background(), toInternal(c, object), toInternal(c, old))
}
