package customresources

import (
	"fmt"
	"slices"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"berth/controlplane/internal/apiserver/discovery"
)

// Kubernetes' priorities for custom resources, which put them behind all that is built in.
const (
	groupPriority   = 1000
	versionPriority = 100
)

// publish needs the server's lock.
func (s *Server) publish() {
	byVersion := map[schema.GroupVersion][]*definition{}
	for _, d := range s.ordered() {
		for _, version := range d.Spec.Versions {
			if name := (schema.GroupVersion{Group: d.Spec.Group, Version: version.Name}); version.Served && apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established) {
				byVersion[name] = append(byVersion[name], d)
			}
		}
	}
	for name, members := range byVersion {
		if !slices.Equal(members, s.published[name]) {
			s.config.Directory.Set(aggregated.CRDSource, groupVersion{name, members}.api())
		}
	}
	for name := range s.published {
		if byVersion[name] == nil {
			s.config.Directory.Remove(aggregated.CRDSource, name)
		}
	}
	s.published = byVersion
}

// groupVersion has the definitions that serve it.
type groupVersion struct {
	schema.GroupVersion
	members []*definition
}

func (g groupVersion) api() *discovery.API {
	api := &discovery.API{GroupVersion: g.GroupVersion, GroupPriority: groupPriority, VersionPriority: versionPriority, V2: g.v2, V3: g.v3}
	for _, d := range g.members {
		api.Resources = append(api.Resources, g.resource(d))
	}
	return api
}

func (g groupVersion) resource(d *definition) apidiscoveryv2.APIResourceDiscovery {
	names := d.Status.AcceptedNames
	kind := &metav1.GroupVersionKind{Group: g.Group, Version: g.Version, Kind: names.Kind}
	resource := apidiscoveryv2.APIResourceDiscovery{
		Resource: names.Plural, SingularResource: names.Singular, ShortNames: names.ShortNames, Categories: names.Categories,
		ResponseKind: kind,
		Scope:        apidiscoveryv2.ScopeCluster,
		Verbs:        []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"},
	}
	if d.Spec.Scope == apiextensionsv1.NamespaceScoped {
		resource.Scope = apidiscoveryv2.ScopeNamespace
	}
	if d.DeletionTimestamp != nil {
		resource.Verbs = []string{"delete", "deletecollection", "get", "list", "watch"}
	}
	add := func(name string, kind *metav1.GroupVersionKind) {
		resource.Subresources = append(resource.Subresources, apidiscoveryv2.APISubresourceDiscovery{Subresource: name, ResponseKind: kind, Verbs: []string{"get", "patch", "update"}})
	}
	// The only error is that the definition lacks the version.
	subresources, _ := apihelpers.GetSubresourcesForVersion(d, g.Version)
	if subresources != nil && subresources.Status != nil {
		add("status", kind)
	}
	if subresources != nil && subresources.Scale != nil {
		add("scale", &metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"})
	}
	return resource
}

func (g groupVersion) v2() (*spec.Swagger, error) {
	var documents []*spec.Swagger
	for _, d := range g.members {
		document, err := builder.BuildOpenAPIV2(d, g.Version, builder.Options{V2: true, IncludeSelectableFields: true})
		if err != nil {
			return nil, fmt.Errorf("building the schema of %s: %w", d.Name, err)
		}
		// The built-in document has no defaults, and the schemas that both have must be equal.
		document.Definitions = handler.PruneDefaults(document.Definitions)
		documents = append(documents, document)
	}
	merged, err := builder.MergeSpecs(&spec.Swagger{}, documents...)
	if err != nil {
		return nil, fmt.Errorf("merging the schemas: %w", err)
	}
	return merged, nil
}

func (g groupVersion) v3() (*spec3.OpenAPI, error) {
	var documents []*spec3.OpenAPI
	for _, d := range g.members {
		document, err := builder.BuildOpenAPIV3(d, g.Version, builder.Options{IncludeSelectableFields: true})
		if err != nil {
			return nil, fmt.Errorf("building the schema of %s: %w", d.Name, err)
		}
		documents = append(documents, document)
	}
	merged, err := builder.MergeSpecsV3(documents...)
	if err != nil {
		return nil, fmt.Errorf("merging the schemas: %w", err)
	}
	return merged, nil
}
