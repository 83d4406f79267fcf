package core

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Namespaces returns the catalogue entry.
func Namespaces() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: v1.SchemeGroupVersion.WithResource("namespaces"),
		Kind:                 "Namespace",
		ShortNames:           []string{"ns"},
		UnconditionalUpdate:  true,
		ReturnDeletedObject:  true,
		Policy:               true,
	}, &v1.Namespace{}, &v1.NamespaceList{}, catalog.Rules[*v1.Namespace]{
		ValidateName: apivalidation.ValidateNamespaceName,
		Default:      defaultNamespace,
		PrepareCreate: func(namespace *v1.Namespace) {
			namespace.Status = v1.NamespaceStatus{}
			// A generated name is known only now.
			defaultNamespace(namespace)
			if !slices.Contains(namespace.Spec.Finalizers, v1.FinalizerKubernetes) {
				namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, v1.FinalizerKubernetes)
			}
		},
		PrepareUpdate: func(namespace, old *v1.Namespace) {
			namespace.Spec = old.Spec
			namespace.Status = old.Status
		},
		Validate: func(c *apifield.Checker, namespace *v1.Namespace) {
			at := field.NewPath("spec", "finalizers")
			names := apifield.Strings(namespace.Spec.Finalizers, func(name v1.FinalizerName) string { return string(name) })
			c.Finalizers(at, names)
			for i, name := range names {
				c.Named(at.Index(i), name, content.IsLabelKey)
			}
		},
		PrepareStatus: func(namespace, old *v1.Namespace) { namespace.Spec = old.Spec },
		ValidateStatus: func(c *apifield.Checker, namespace, _ *v1.Namespace) {
			phase := v1.NamespaceActive
			if namespace.DeletionTimestamp != nil {
				phase = v1.NamespaceTerminating
			}
			apifield.OneOf(c, field.NewPath("status", "phase"), namespace.Status.Phase, phase)
		},
		Fields: func(namespace *v1.Namespace) fields.Set {
			return fields.Set{"status.phase": string(namespace.Status.Phase)}
		},
		Columns: []columns.Column[*v1.Namespace]{
			columns.Name[*v1.Namespace](),
			columns.Text("Status", "Whether the namespace is being deleted.", func(namespace *v1.Namespace) string { return string(namespace.Status.Phase) }),
			columns.Age[*v1.Namespace](),
		},
	})
}

func defaultNamespace(namespace *v1.Namespace) {
	if namespace.Name != "" {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, v1.LabelMetadataName, namespace.Name)
	}
	apifield.Fill(&namespace.Status.Phase, v1.NamespaceActive)
}
