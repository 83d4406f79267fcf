package catalog

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// modelNamer is a Go type that names its OpenAPI schema, as all of Kubernetes' do.
type modelNamer interface{ OpenAPIModelName() string }

// validate refuses an entry that a server could not serve beside the others.
func validate(resource *Resource, others []*Resource) error {
	if resource.New == nil {
		return errors.New("it has no Go types; make it with Define")
	}
	if err := validateNames(resource); err != nil {
		return err
	}
	if isReserved(resource.Group, resource.Kind) || isReserved(resource.Group, resource.Kind+"List") {
		return fmt.Errorf("the API itself uses the kind %s", resource.Kind)
	}
	if resource.Index != nil && !resource.Fields(resource.New()).Has(resource.Index.Field) {
		return fmt.Errorf("the indexed field %s is not one of its fields", resource.Index.Field)
	}
	own := goTypes(resource)
	for _, goType := range own {
		if !goType.Implements(reflect.TypeFor[modelNamer]()) {
			return fmt.Errorf("%s needs the method OpenAPIModelName", goType)
		}
	}
	if len(sets.New(own...)) < len(own) {
		return errors.New("each of its versions needs a Go type of its own")
	}
	for _, other := range others {
		sharesGroup := slices.ContainsFunc(other.GroupVersions(), func(served schema.GroupVersion) bool { return served.Group == resource.Group })
		switch {
		case sharesGroup && other.Kind == resource.Kind:
			return fmt.Errorf("%s has the same kind", other.GroupResource())
		case sharesGroup && (other.Kind+"List" == resource.Kind || other.Kind == resource.Kind+"List"):
			return fmt.Errorf("its kind and that of %s differ only by List", other.GroupResource())
		case other.StoragePath() == resource.StoragePath():
			return fmt.Errorf("%s has the same keys in the store", other.GroupResource())
		case slices.ContainsFunc(goTypes(other), func(goType reflect.Type) bool { return slices.Contains(own, goType) }):
			return fmt.Errorf("%s has the same Go type", other.GroupResource())
		}
	}
	return nil
}

// isReserved reports whether a server has a type of that kind which is never stored, such as a subresource's.
func isReserved(group, kind string) bool {
	switch kind {
	case "WatchEvent", "ListOptions", "GetOptions", "CreateOptions", "UpdateOptions", "PatchOptions", "DeleteOptions":
		return true
	case "Status", "APIVersions", "APIGroup", "APIGroupList", "APIResourceList",
		"Binding", "PodLogOptions", "PodExecOptions", "PodAttachOptions", "PodPortForwardOptions", "NodeProxyOptions", "PodProxyOptions", "ServiceProxyOptions":
		return group == ""
	case "TokenRequest", "TokenReview", "SelfSubjectReview":
		return group == "authentication.k8s.io"
	case "SubjectAccessReview", "LocalSubjectAccessReview", "SelfSubjectAccessReview", "SelfSubjectRulesReview":
		return group == "authorization.k8s.io"
	case "Scale":
		return group == "autoscaling"
	case "Eviction":
		return group == "policy"
	case "NodeMetrics", "NodeMetricsList", "PodMetrics", "PodMetricsList":
		return group == "metrics.k8s.io"
	}
	return false
}

func validateNames(resource *Resource) error {
	c := &apifield.Checker{}
	c.Optional(field.NewPath("group"), resource.Group, validation.IsDNS1123Subdomain)
	c.Named(field.NewPath("resource"), resource.Resource, validation.IsDNS1035Label)
	c.Named(field.NewPath("kind"), strings.ToLower(resource.Kind), validation.IsDNS1035Label)
	seen := sets.New[string]()
	for i, served := range resource.GroupVersions() {
		at := field.NewPath("versions").Index(i)
		c.Named(at, served.Version, validation.IsDNS1035Label)
		c.Unique(at, served.String(), seen)
		c.ForbidIf(served.Group == "" && served.Version != "v1", at, "the core group has only v1")
	}
	return c.Errors.ToAggregate()
}

func goTypes(resource *Resource) []reflect.Type {
	types := []reflect.Type{reflect.TypeOf(resource.New())}
	for _, other := range resource.OtherVersions {
		types = append(types, reflect.TypeOf(other.New()))
	}
	return types
}
