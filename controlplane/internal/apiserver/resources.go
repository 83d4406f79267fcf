package apiserver

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	generic "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/routes"
	restclient "k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/controlplane/internal/apiserver/accounts"
	"berth/controlplane/internal/apiserver/admission"
	"berth/controlplane/internal/apiserver/metricsapi"
	"berth/controlplane/internal/apiserver/nodeproxy"
	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/apiserver/reviews"
)

// resourceRoutes serves the resources, their discovery and their OpenAPI documents, behind the server's filters.
//
// The library's routes cannot change while they are in use. So each snapshot of the catalogue gets a
// GenericAPIServer of its own, which only routes, and which replaces the last one at once.
type resourceRoutes struct {
	// DelegationTarget is empty, as these routes have no hooks or health checks.
	generic.DelegationTarget
	// These are the front server's. A field of its whole configuration, or of the server, would have the linker keep
	// client-go's full clientset, which adds 5 MB to the program.
	externalAddress string
	authorization   generic.AuthorizationInfo
	admission       admission.Chain

	agents        nodeproxy.Agents
	metrics       metricsapi.API
	reviews       reviews.API
	tokenRequests accounts.Requests
	limits        *bodyLimits
	// index lists the paths of the whole server, in the answer to an unknown one.
	index   routes.ListedPathProvider
	current atomic.Pointer[generic.APIServerHandler]
}

func (r *resourceRoutes) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.current.Load().ServeHTTP(w, request)
}

// UnprotectedHandler implements generic.DelegationTarget.
func (r *resourceRoutes) UnprotectedHandler() http.Handler { return r }

// ListedPaths implements generic.DelegationTarget.
func (r *resourceRoutes) ListedPaths() []string { return r.current.Load().ListedPaths() }

// serve replaces the routes with those of the stores. Requests that are under way end on the old ones.
func (r *resourceRoutes) serve(stores *registry.Stores) error {
	c := generic.NewConfig(stores.Codecs)
	c.ExternalAddress = r.externalAddress
	c.EffectiveVersion = newVersion()
	c.Authorization = r.authorization
	c.AdmissionControl = r.admission
	c.MaxRequestBodyBytes = maxBodyBytes
	c.JSONPatchMaxCopyBytes = maxCopyBytes
	c.LoopbackClientConfig = &restclient.Config{}
	c.EnableIndex = false
	c.EnableMetrics = false
	c.EnableProfiling = false
	c.BuildHandlerChainFunc = func(api http.Handler, c *generic.Config) http.Handler {
		return r.limits.filter(api, c.Serializer, stores.Scheme)
	}
	configureOpenAPI(c, stores.Snapshot)
	server, err := c.Complete(nil).New("berth-resources", generic.NewEmptyDelegate())
	if err != nil {
		return fmt.Errorf("making the resources' routes: %w", err)
	}
	if err := r.installGroups(server, stores); err != nil {
		return err
	}
	installOpenAPI(server, c)
	server.Handler.NonGoRestfulMux.NotFoundHandler(routes.IndexLister{StatusCode: http.StatusNotFound, PathProvider: r.index})
	r.current.Store(server.Handler)
	return nil
}

func (r *resourceRoutes) installGroups(server *generic.GenericAPIServer, stores *registry.Stores) error {
	var named []*generic.APIGroupInfo
	for _, group := range stores.Snapshot.Groups() {
		info := generic.NewDefaultAPIGroupInfo(group.Name, stores.Scheme, runtime.NewParameterCodec(stores.Scheme), stores.Codecs)
		info.PrioritizedVersions = group.Versions
		info.VersionedResourcesStorageMap = map[string]map[string]rest.Storage{}
		for _, version := range group.Versions {
			info.VersionedResourcesStorageMap[version.Version] = stores.Paths(version)
		}
		if group.Name != v1.GroupName {
			named = append(named, &info)
			continue
		}
		core := info.VersionedResourcesStorageMap[v1.SchemeGroupVersion.Version]
		maps.Copy(core, r.agents.Subresources())
		core["serviceaccounts/token"] = r.tokenRequests
		if err := server.InstallLegacyAPIGroup(generic.DefaultLegacyAPIPrefix, &info); err != nil {
			return fmt.Errorf("installing the core API group: %w", err)
		}
	}
	unstored := func(version schema.GroupVersion, resources map[string]rest.Storage) {
		info := generic.NewDefaultAPIGroupInfo(version.Group, stores.Scheme, runtime.NewParameterCodec(stores.Scheme), stores.Codecs)
		info.PrioritizedVersions = []schema.GroupVersion{version}
		info.VersionedResourcesStorageMap[version.Version] = resources
		named = append(named, &info)
	}
	unstored(authenticationv1.SchemeGroupVersion, r.reviews.Authentication())
	unstored(authorizationv1.SchemeGroupVersion, r.reviews.Authorization())
	unstored(metricsv1beta1.SchemeGroupVersion, r.metrics.Resources())
	if err := server.InstallAPIGroups(named...); err != nil {
		return fmt.Errorf("installing the API groups: %w", err)
	}
	return nil
}

// followCatalog serves each newer snapshot, until ctx ends.
func (s *Server) followCatalog(ctx context.Context) {
	snapshot := s.config.Registry.Current().Snapshot
	for {
		select {
		case <-ctx.Done():
			return
		case <-snapshot.Outdated():
		}
		snapshot = s.config.Catalog.Snapshot()
		if err := s.config.Registry.Update(ctx, snapshot, s.resources.serve); err != nil {
			s.config.Log.Error("cannot serve the changed catalogue of resources, and will serve the earlier one until it changes again", "error", err)
		}
	}
}
