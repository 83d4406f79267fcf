package apiserver

import (
	"fmt"
	"maps"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	namer "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/common/restfuladapter"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/metricsapi"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/openapi"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/reviews"
	"berth/controlplane/internal/apiserver/scheme"
	"berth/internal/api/catalog"
)

// firstGroupPriority is about that of Kubernetes' own groups. kubectl gives a name that two groups have to the one with the higher.
const firstGroupPriority = 17900

// builtInResources are the catalogue's, and those that are served but not stored.
type builtInResources struct {
	catalog       *catalog.Snapshot
	stores        *registry.Registry
	agents        nodeproxy.Agents
	metrics       metricsapi.API
	reviews       reviews.API
	tokenRequests accounts.Requests
}

// configureOpenAPI has the library build only the schemas that an apply needs. Package discovery has the documents.
func configureOpenAPI(c *generic.Config, builtIn *catalog.Snapshot) {
	names := namer.NewDefinitionNamer(scheme.Published(builtIn))
	c.OpenAPIConfig = generic.DefaultOpenAPIConfig(openapi.GetOpenAPIDefinitions, names)
	c.OpenAPIV3Config = generic.DefaultOpenAPIV3Config(openapi.GetOpenAPIDefinitions, names)
	c.OpenAPIConfig.Info.Title = "Berth"
	c.OpenAPIV3Config.Info.Title = "Berth"
	// The library would put a function of its own here, which holds on to all the schemas of its first builder.
	c.OpenAPIConfig.GetOperationIDAndTagsFromRoute = operationOf
	c.OpenAPIV3Config.GetOperationIDAndTagsFromRoute = operationOf
	c.SkipOpenAPIInstallation = true
}

func operationOf(route common.Route) (id string, tags []string, err error) {
	return namer.GetOperationIDAndTags(route.(*restfuladapter.RouteAdapter).Route) //nolint:wrapcheck // It only passes the call on.
}

func (r builtInResources) install(server *generic.GenericAPIServer) error {
	newGroup := func(versions ...schema.GroupVersion) *generic.APIGroupInfo {
		info := generic.NewDefaultAPIGroupInfo(versions[0].Group, r.stores.Scheme, runtime.NewParameterCodec(r.stores.Scheme), r.stores.Codecs)
		info.PrioritizedVersions = versions
		return &info
	}
	var named []*generic.APIGroupInfo
	for _, group := range r.catalog.Groups() {
		info := newGroup(group.Versions...)
		for _, version := range group.Versions {
			info.VersionedResourcesStorageMap[version.Version] = r.stores.Paths(version)
		}
		if group.Name != v1.GroupName {
			named = append(named, info)
			continue
		}
		core := info.VersionedResourcesStorageMap[v1.SchemeGroupVersion.Version]
		maps.Copy(core, r.agents.Subresources())
		core["serviceaccounts/token"] = r.tokenRequests
		if err := server.InstallLegacyAPIGroup(generic.DefaultLegacyAPIPrefix, info); err != nil {
			return fmt.Errorf("installing the core API group: %w", err)
		}
		info.StaticOpenAPISpec = nil
		// The other groups can then reuse the memory.
		compactRoutes(server.Handler.GoRestfulContainer)
	}
	unstored := func(version schema.GroupVersion, resources map[string]rest.Storage) {
		info := newGroup(version)
		info.VersionedResourcesStorageMap[version.Version] = resources
		named = append(named, info)
	}
	unstored(authenticationv1.SchemeGroupVersion, r.reviews.Authentication())
	unstored(authorizationv1.SchemeGroupVersion, r.reviews.Authorization())
	unstored(metricsv1beta1.SchemeGroupVersion, r.metrics.Resources())
	if err := server.InstallAPIGroups(named...); err != nil {
		return fmt.Errorf("installing the API groups: %w", err)
	}
	compactRoutes(server.Handler.GoRestfulContainer)
	for i, info := range named {
		// The server keeps each group's description, in which the library has left the schemas that it has converted.
		info.StaticOpenAPISpec = nil
		for _, version := range info.PrioritizedVersions {
			server.AggregatedDiscoveryGroupManager.SetGroupVersionPriority(metav1.GroupVersion(version), firstGroupPriority-i, 0)
		}
	}
	return nil
}
