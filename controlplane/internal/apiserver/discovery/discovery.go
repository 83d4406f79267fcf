// Package discovery publishes the APIs that come and go, beside the built-in ones: in both forms of discovery, and in the OpenAPI documents.
package discovery

import (
	"cmp"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	legacy "k8s.io/apiserver/pkg/endpoints/discovery"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// API is one version of a group. It must not be changed once it is set.
type API struct {
	schema.GroupVersion
	// The priorities order the groups, and a group's versions. The higher comes first.
	GroupPriority, VersionPriority int
	Resources                      []apidiscoveryv2.APIResourceDiscovery
	// Stale tells clients that the resources could not be read.
	Stale bool
	// V2 and V3 are called when a client asks for a document, and must not wait for anything. They are nil for an API without one.
	V2 func() (*spec.Swagger, error)
	V3 func() (*spec3.OpenAPI, error)
}

// Directory is safe for concurrent use.
type Directory struct {
	Groups     legacy.GroupManager
	Aggregated aggregated.ResourceManager
	Serializer runtime.NegotiatedSerializer
	Log        *slog.Logger

	mu sync.Mutex
	// offered has an API from each source that has set it. As in the library, the lowest source is the one that counts.
	offered map[schema.GroupVersion]map[aggregated.Source]*API
}

// Set adds an API, or replaces what the source had set for its version. It must not be of a built-in group.
func (d *Directory) Set(source aggregated.Source, api *API) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.offered == nil {
		d.offered = map[schema.GroupVersion]map[aggregated.Source]*API{}
	}
	if d.offered[api.GroupVersion] == nil {
		d.offered[api.GroupVersion] = map[aggregated.Source]*API{}
	}
	d.offered[api.GroupVersion][source] = api
	d.publish(api.GroupVersion)
}

// Remove undoes Set.
func (d *Directory) Remove(source aggregated.Source, name schema.GroupVersion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.offered[name], source)
	if len(d.offered[name]) == 0 {
		delete(d.offered, name)
	}
	d.publish(name)
}

// served returns nil for a version that no source has. It needs the lock.
func (d *Directory) served(name schema.GroupVersion) *API {
	sources := d.offered[name]
	if len(sources) == 0 {
		return nil
	}
	return sources[slices.Min(slices.Collect(maps.Keys(sources)))]
}

func (d *Directory) all() map[schema.GroupVersion]*API {
	d.mu.Lock()
	defer d.mu.Unlock()
	apis := map[schema.GroupVersion]*API{}
	for name := range d.offered {
		apis[name] = d.served(name)
	}
	return apis
}

func (d *Directory) publish(name schema.GroupVersion) {
	if group, found := d.group(name.Group); found {
		d.Groups.AddGroup(group)
	} else {
		d.Groups.RemoveGroup(name.Group)
	}
	api := d.served(name)
	if api == nil {
		d.Aggregated.RemoveGroupVersion(metav1.GroupVersion(name))
		return
	}
	freshness := apidiscoveryv2.DiscoveryFreshnessCurrent
	if api.Stale {
		freshness = apidiscoveryv2.DiscoveryFreshnessStale
	}
	d.Aggregated.AddGroupVersion(name.Group, apidiscoveryv2.APIVersionDiscovery{Version: name.Version, Resources: api.Resources, Freshness: freshness})
	d.Aggregated.SetGroupVersionPriority(metav1.GroupVersion(name), api.GroupPriority, api.VersionPriority)
}

// group needs the lock.
func (d *Directory) group(name string) (group metav1.APIGroup, found bool) {
	var apis []*API
	for offered := range d.offered {
		if offered.Group == name {
			apis = append(apis, d.served(offered))
		}
	}
	if len(apis) == 0 {
		return group, false
	}
	slices.SortFunc(apis, func(a, b *API) int {
		return cmp.Or(cmp.Compare(b.VersionPriority, a.VersionPriority), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	for _, api := range apis {
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: api.String(), Version: api.Version})
	}
	group.Name = name
	group.PreferredVersion = group.Versions[0]
	return group, true
}

// Handler answers /apis/GROUP and /apis/GROUP/VERSION for the APIs that are set, and passes all else on.
func (d *Directory) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler := d.handlerOf(strings.Split(strings.Trim(r.URL.Path, "/"), "/"))
		if handler == nil {
			handler = next
		}
		handler.ServeHTTP(w, r)
	})
}

func (d *Directory) handlerOf(path []string) http.Handler {
	if path[0] != "apis" || len(path) < 2 || len(path) > 3 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(path) == 2 {
		if group, found := d.group(path[1]); found {
			return legacy.NewAPIGroupHandler(d.Serializer, group)
		}
		return nil
	}
	api := d.served(schema.GroupVersion{Group: path[1], Version: path[2]})
	if api == nil {
		return nil
	}
	return legacy.NewAPIVersionHandler(d.Serializer, api.GroupVersion, legacy.APIResourceListerFunc(api.legacyResources))
}

// legacyResources lists each subresource beside its resource.
func (a *API) legacyResources() (list []metav1.APIResource) {
	add := func(entry metav1.APIResource, kind *metav1.GroupVersionKind) {
		if kind != nil {
			entry.Kind = kind.Kind
			if kind.Group != a.Group || kind.Version != a.Version {
				entry.Group = kind.Group
				entry.Version = kind.Version
			}
		}
		list = append(list, entry)
	}
	for _, resource := range a.Resources {
		namespaced := resource.Scope == apidiscoveryv2.ScopeNamespace
		add(metav1.APIResource{
			Name: resource.Resource, SingularName: resource.SingularResource, Namespaced: namespaced,
			Verbs: resource.Verbs, ShortNames: resource.ShortNames, Categories: resource.Categories,
		}, resource.ResponseKind)
		for _, subresource := range resource.Subresources {
			add(metav1.APIResource{Name: resource.Resource + "/" + subresource.Subresource, Namespaced: namespaced, Verbs: subresource.Verbs}, subresource.ResponseKind)
		}
	}
	return list
}
