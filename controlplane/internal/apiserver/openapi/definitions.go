package openapi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"berth/internal/api/catalog"
)

// Definitions returns the generated schemas. A type of the catalogue that has none gets one which knows only its metadata,
// so that a resource can be added without a new build.
func Definitions(snapshot *catalog.Snapshot) common.GetOpenAPIDefinitions {
	return func(reference common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		definitions := GetOpenAPIDefinitions(reference)
		ensure := func(object runtime.Object, metadata string) {
			name := util.GetCanonicalTypeName(object)
			if _, generated := definitions[name]; !generated {
				definitions[name] = openObject(metadata, reference)
			}
		}
		ensureKind := func(object, list runtime.Object) {
			ensure(object, metav1.ObjectMeta{}.OpenAPIModelName())
			ensure(list, metav1.ListMeta{}.OpenAPIModelName())
		}
		for _, resource := range snapshot.Resources() {
			ensureKind(resource.New(), resource.NewList())
			for _, version := range resource.OtherVersions {
				ensureKind(version.New(), version.NewList())
			}
		}
		return definitions
	}
}

func openObject(metadata string, reference common.ReferenceCallback) common.OpenAPIDefinition {
	object := spec.Schema{SchemaProps: spec.SchemaProps{
		Type: []string{"object"},
		Properties: map[string]spec.Schema{
			"apiVersion": *spec.StringProperty(),
			"kind":       *spec.StringProperty(),
			"metadata":   {SchemaProps: spec.SchemaProps{Ref: reference(metadata)}},
		},
	}}
	object.AddExtension("x-kubernetes-preserve-unknown-fields", true)
	return common.OpenAPIDefinition{Schema: object, Dependencies: []string{metadata}}
}
