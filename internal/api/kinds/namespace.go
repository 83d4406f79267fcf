package kinds

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

func namespaceKind() Kind {
	return rules[*v1.Namespace]{
		name:     apivalidation.ValidateNamespaceName,
		defaults: defaultNamespace,
		prepareCreate: func(namespace *v1.Namespace) {
			namespace.Status = v1.NamespaceStatus{}
			// A generated name is known only now.
			defaultNamespace(namespace)
			if !slices.Contains(namespace.Spec.Finalizers, v1.FinalizerKubernetes) {
				namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, v1.FinalizerKubernetes)
			}
		},
		prepareUpdate: func(namespace, old *v1.Namespace) { namespace.Spec, namespace.Status = old.Spec, old.Status },
		check: func(c *checker, namespace *v1.Namespace) {
			at := field.NewPath("spec", "finalizers")
			names := each(namespace.Spec.Finalizers, func(name v1.FinalizerName) string { return string(name) })
			c.Finalizers(at, names)
			for i, name := range names {
				c.Named(at.Index(i), name, content.IsLabelKey)
			}
		},
		prepareStatus: func(namespace, old *v1.Namespace) { namespace.Spec = old.Spec },
		checkStatus: func(c *checker, namespace, _ *v1.Namespace) {
			phase := v1.NamespaceActive
			if namespace.DeletionTimestamp != nil {
				phase = v1.NamespaceTerminating
			}
			apifield.OneOf(c, field.NewPath("status", "phase"), namespace.Status.Phase, phase)
		},
		fields: func(namespace *v1.Namespace) fields.Set {
			return fields.Set{"status.phase": string(namespace.Status.Phase)}
		},
		columns: []column[*v1.Namespace]{
			nameColumn[*v1.Namespace](),
			textColumn("Status", "Whether the namespace is being deleted.", func(namespace *v1.Namespace) string { return string(namespace.Status.Phase) }),
			ageColumn[*v1.Namespace](),
		},
	}.complete(Kind{
		Resource: v1.SchemeGroupVersion.WithResource("namespaces"), Name: "Namespace", ShortNames: []string{"ns"}, UnconditionalUpdate: true,
	}, &v1.Namespace{}, &v1.NamespaceList{})
}

func defaultNamespace(namespace *v1.Namespace) {
	if namespace.Name != "" {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, v1.LabelMetadataName, namespace.Name)
	}
	apifield.Fill(&namespace.Status.Phase, v1.NamespaceActive)
}
