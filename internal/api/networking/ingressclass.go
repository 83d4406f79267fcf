package networking

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

const (
	// IngressController is that of the classes which Berth serves, and BuiltInClass the one that a cluster starts with.
	IngressController = "io.berth/ingress"
	BuiltInClass      = "berth"
	// ClassAnnotation is the older way to name a class.
	ClassAnnotation = "kubernetes.io/ingress.class"

	maxControllerBytes = 250
)

// IngressClasses returns the catalogue entry.
func IngressClasses() catalog.Resource {
	type ingressClass = *networkingv1.IngressClass
	return catalog.Define(catalog.Resource{
		GroupVersionResource: networkingv1.SchemeGroupVersion.WithResource("ingressclasses"),
		Kind:                 "IngressClass",
		UnconditionalUpdate:  true,
		RarelyOwner:          true,
	}, &networkingv1.IngressClass{}, &networkingv1.IngressClassList{}, catalog.Rules[ingressClass]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default: func(class ingressClass) {
			if class.Spec.Parameters != nil {
				apifield.Fill(&class.Spec.Parameters.Scope, new(networkingv1.IngressClassParametersReferenceScopeCluster))
			}
		},
		PrepareCreate: func(class ingressClass) { class.Generation = 1 },
		PrepareUpdate: func(class, old ingressClass) {
			catalog.NextGeneration(class, old, apifield.Equal(class.Spec, old.Spec))
		},
		Validate: validateIngressClass,
		ValidateUpdate: func(c *apifield.Checker, class, old ingressClass) {
			apifield.Immutable(c, field.NewPath("spec", "controller"), class.Spec.Controller, old.Spec.Controller)
		},
		Columns: []columns.Column[ingressClass]{
			columns.Name[ingressClass](),
			columns.Text("Controller", "What serves the class's Ingresses.", func(class ingressClass) string { return class.Spec.Controller }),
			columns.Text("Parameters", "The object that has the controller's settings.", parametersCell),
			columns.Age[ingressClass](),
		},
	})
}

func parametersCell(class *networkingv1.IngressClass) string {
	switch parameters := class.Spec.Parameters; {
	case parameters == nil:
		return "<none>"
	case parameters.APIGroup == nil:
		return parameters.Kind + "/" + parameters.Name
	default:
		return parameters.Kind + "." + *parameters.APIGroup + "/" + parameters.Name
	}
}

func validateIngressClass(c *apifield.Checker, class *networkingv1.IngressClass) {
	at := field.NewPath("spec", "controller")
	c.MaxBytes(at, len(class.Spec.Controller), maxControllerBytes)
	c.Add(validation.IsDomainPrefixedPath(at, class.Spec.Controller)...)
	parameters := class.Spec.Parameters
	if parameters == nil {
		return
	}
	at = field.NewPath("spec", "parameters")
	c.ForbidIf(class.Spec.Controller == IngressController, at, "Berth's Ingress has no parameters; remove them")
	validateReference(c, at, parameters.APIGroup, parameters.Kind, parameters.Name)
	const cluster, namespaced = networkingv1.IngressClassParametersReferenceScopeCluster, networkingv1.IngressClassParametersReferenceScopeNamespace
	apifield.OneOfIfSet(c, at.Child("scope"), parameters.Scope, cluster, namespaced)
	switch ptr.Deref(parameters.Scope, "") {
	case namespaced:
		c.Named(at.Child("namespace"), ptr.Deref(parameters.Namespace, ""), validation.IsDNS1123Label)
	case cluster:
		c.ForbidIf(parameters.Namespace != nil, at.Child("namespace"), "may not be set with the scope Cluster")
	}
}

// NewBuiltInClass returns the class that a cluster starts with.
func NewBuiltInClass(asDefault bool) *networkingv1.IngressClass {
	class := &networkingv1.IngressClass{ObjectMeta: metav1.ObjectMeta{Name: BuiltInClass}, Spec: networkingv1.IngressClassSpec{Controller: IngressController}}
	if asDefault {
		class.Annotations = map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}
	}
	return class
}

// DefaultClass is the newest of those that are marked as the default, or nil.
func DefaultClass(classes []*networkingv1.IngressClass) *networkingv1.IngressClass {
	defaults := slices.DeleteFunc(slices.Clone(classes), func(class *networkingv1.IngressClass) bool {
		return class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] != "true"
	})
	if len(defaults) == 0 {
		return nil
	}
	return slices.MinFunc(defaults, func(a, b *networkingv1.IngressClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// ClassOf is the class that an Ingress names, or "".
func ClassOf(ingress *networkingv1.Ingress) string {
	return cmp.Or(ingress.Annotations[ClassAnnotation], ptr.Deref(ingress.Spec.IngressClassName, ""))
}

// IsServed reports whether an Ingress is for Berth. One that names no class is, unless the default class is another controller's.
func IsServed(ingress *networkingv1.Ingress, classes []*networkingv1.IngressClass) bool {
	name := ClassOf(ingress)
	if name == "" {
		class := DefaultClass(classes)
		return class == nil || class.Spec.Controller == IngressController
	}
	for _, class := range classes {
		if class.Name == name {
			return class.Spec.Controller == IngressController
		}
	}
	return name == BuiltInClass
}
