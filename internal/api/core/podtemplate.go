package core

import (
	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
	"berth/internal/api/podspec"
)

// PodTemplates returns the catalogue entry.
func PodTemplates() catalog.Resource {
	type template = *v1.PodTemplate
	shown := []columns.Column[template]{columns.Name[template]()}
	for _, column := range columns.Containers(func(t template) []v1.Container { return t.Template.Spec.Containers }) {
		column.Priority = 0
		shown = append(shown, column)
	}
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("podtemplates"),
		Kind:                 "PodTemplate",
		Namespaced:           true,
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
	}, &v1.PodTemplate{}, &v1.PodTemplateList{}, catalog.Rules[template]{
		ValidateName:  apivalidation.NameIsDNSSubdomain,
		Default:       func(t template) { podspec.SetTemplateDefaults(&t.Template.Spec) },
		PrepareCreate: func(t template) { t.Generation = 1 },
		PrepareUpdate: func(t, old template) { catalog.NextGeneration(t, old, apifield.Equal(t.Template, old.Template)) },
		Validate: func(c *apifield.Checker, t template) {
			c.Add(podspec.ValidateTemplate(field.NewPath("template"), &t.Template)...)
		},
		Columns: append(shown, columns.Text("Pod Labels", "The labels of the template.", func(t template) string { return labels.FormatLabels(t.Template.Labels) })),
	})
}
