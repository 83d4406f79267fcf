// Package catalog is the one list of the API's resources. Stores, routes and discovery follow from its built-in entries.
// The controllers' caches, garbage collection and namespace deletion also follow the custom ones, which come and go.
package catalog

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// Catalog holds the resources by group and plural name. It is safe for concurrent use.
type Catalog struct {
	builtIn *Snapshot

	mu      sync.Mutex
	current *Snapshot
}

// New returns a catalogue of built-in resources.
func New(builtIn ...Resource) *Catalog {
	first := &Snapshot{outdated: make(chan struct{})}
	for _, resource := range builtIn {
		first.resources = append(first.resources, &resource)
	}
	return &Catalog{builtIn: first, current: first}
}

// BuiltIn returns the entries that have Go types. They never change.
func (c *Catalog) BuiltIn() *Snapshot { return c.builtIn }

// Snapshot returns the entries as they are now, the built-in ones first.
func (c *Catalog) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// SetCustom replaces all entries that are not built in. It does not wait for the followers.
func (c *Catalog) SetCustom(custom ...Custom) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Equal(custom, c.current.custom) {
		return
	}
	resources := slices.Clone(c.builtIn.resources)
	for _, entry := range custom {
		resources = append(resources, &Resource{GroupVersionResource: entry.GroupVersionResource, Kind: entry.Kind, Namespaced: entry.Namespaced, Deleted: entry.Deleted})
	}
	close(c.current.outdated)
	c.current = &Snapshot{resources: resources, custom: custom, outdated: make(chan struct{})}
}

// Custom is a resource of which only the names are known. Its entry has no Strategy.
type Custom struct {
	// GroupVersionResource has a version that is served.
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Deleted    bool
}

// Snapshot is the catalogue at one moment. Neither it nor its entries may be changed.
type Snapshot struct {
	resources []*Resource
	custom    []Custom
	outdated  chan struct{}
}

// Group is an API group with the versions in which it has a resource, the preferred one first.
type Group struct {
	Name     string
	Versions []schema.GroupVersion
}

// Outdated is closed when the catalogue has a newer snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// Resources returns all entries.
func (s *Snapshot) Resources() []*Resource { return s.resources }

// Lookup returns nil for a resource that is not in the catalogue.
func (s *Snapshot) Lookup(name schema.GroupResource) *Resource {
	for _, resource := range s.resources {
		if resource.GroupResource() == name {
			return resource
		}
	}
	return nil
}

// Groups returns the API groups, in the order of their first entries.
func (s *Snapshot) Groups() []Group {
	var groups []Group
	for _, resource := range s.resources {
		for _, served := range resource.GroupVersions() {
			i := slices.IndexFunc(groups, func(group Group) bool { return group.Name == served.Group })
			if i < 0 {
				i = len(groups)
				groups = append(groups, Group{Name: served.Group})
			}
			versions := append(groups[i].Versions, served)
			slices.SortFunc(versions, func(a, b schema.GroupVersion) int {
				return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
			})
			groups[i].Versions = slices.Compact(versions)
		}
	}
	return groups
}
