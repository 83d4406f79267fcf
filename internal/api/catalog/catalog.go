// Package catalog is the one list of the API's resources. Stores, routes, discovery, the controllers' caches,
// garbage collection and namespace deletion all follow it, also when it changes while they run.
package catalog

import (
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
)

// Catalog holds the resources by group and plural name. It is safe for concurrent use.
type Catalog struct {
	// builtin entries can be neither replaced nor removed, as the server and the controllers use them by name.
	builtin sets.Set[schema.GroupResource]

	mu       sync.Mutex
	current  *Snapshot
	revision int64
}

// MustNew returns a catalogue of built-in resources. It panics if one is invalid, which is a fault of the program.
func MustNew(builtin ...Resource) *Catalog {
	c := &Catalog{builtin: sets.New[schema.GroupResource](), current: &Snapshot{outdated: make(chan struct{})}}
	for _, resource := range builtin {
		if err := c.Set(resource); err != nil {
			panic(err)
		}
		c.builtin.Insert(resource.GroupResource())
	}
	return c
}

// Snapshot returns the entries as they are now.
func (c *Catalog) Snapshot() *Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// Set adds an entry, or replaces the one of the same group and name. It does not wait for the followers.
// A replacement must keep every version in which objects are still stored.
func (c *Catalog) Set(resource Resource) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := resource.GroupResource()
	if c.builtin.Has(name) {
		return fmt.Errorf("adding %s to the catalogue: it is built in", name)
	}
	others := c.current.without(name)
	if err := validate(&resource, others); err != nil {
		return fmt.Errorf("adding %s to the catalogue: %w", name, err)
	}
	c.revision++
	resource.Revision = c.revision
	c.publish(append(others, &resource))
	return nil
}

// Remove ends the serving of a resource. Its objects stay in the store, and their dependents stay too,
// so a caller that wants them gone deletes them first.
func (c *Catalog) Remove(name schema.GroupResource) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.builtin.Has(name) {
		return fmt.Errorf("removing %s from the catalogue: it is built in", name)
	}
	if c.current.Lookup(name) != nil {
		c.publish(c.current.without(name))
	}
	return nil
}

func (c *Catalog) publish(resources []*Resource) {
	close(c.current.outdated)
	c.current = &Snapshot{resources: resources, outdated: make(chan struct{})}
}

// Snapshot is the catalogue at one moment. Neither it nor its entries may be changed.
type Snapshot struct {
	resources []*Resource
	outdated  chan struct{}
}

// Group is an API group with the versions in which it has a resource, the preferred one first.
type Group struct {
	Name     string
	Versions []schema.GroupVersion
}

// Outdated is closed when the catalogue has a newer snapshot.
func (s *Snapshot) Outdated() <-chan struct{} { return s.outdated }

// Resources returns the entries in the order in which they were set.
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

func (s *Snapshot) without(name schema.GroupResource) []*Resource {
	return slices.DeleteFunc(slices.Clone(s.resources), func(resource *Resource) bool { return resource.GroupResource() == name })
}
