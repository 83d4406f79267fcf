package clustercache

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Feed takes a watch's events of one kind. It implements apiclient.Observer.
type Feed[T metav1.Object] struct {
	list        func([]T)
	put, remove func(T)
	// Then, if set, is called after a list.
	Then func()
}

// Listed replaces all objects.
func (f Feed[T]) Listed(objects []T) {
	f.list(objects)
	if f.Then != nil {
		f.Then()
	}
}

// Changed takes a new version.
func (f Feed[T]) Changed(object T) { f.put(object) }

// Deleted takes a last version.
func (f Feed[T]) Deleted(last T) { f.remove(last) }

// replace does not go by resource versions, as those of a restored store or another cluster can be the same for other contents.
func replace[T metav1.Object](held map[Key]T, objects []T, set func(Key, T)) {
	gone := sets.KeySet(held)
	for _, object := range objects {
		set(keyOf(object), object)
		gone.Delete(keyOf(object))
	}
	for key := range gone {
		var absent T
		set(key, absent)
	}
}

// ServiceFeed is for the watch of all Services.
func (c *Cache) ServiceFeed() Feed[*v1.Service] {
	return Feed[*v1.Service]{
		list:   func(all []*v1.Service) { c.change(func() { replace(c.services, all, c.setService) }) },
		put:    func(s *v1.Service) { c.change(func() { c.setService(keyOf(s), s) }) },
		remove: func(s *v1.Service) { c.change(func() { c.setService(keyOf(s), nil) }) },
	}
}

// SliceFeed is for the watch of all EndpointSlices.
func (c *Cache) SliceFeed() Feed[*discoveryv1.EndpointSlice] {
	type slice = *discoveryv1.EndpointSlice
	return Feed[slice]{
		list: func(all []slice) {
			c.change(func() {
				// The store may have been restored.
				c.revision = 0
				replace(c.slices, all, c.setSlice)
				for _, s := range all {
					c.reach(s)
				}
			})
		},
		put:    func(s slice) { c.change(func() { c.setSlice(keyOf(s), s); c.reach(s) }) },
		remove: func(s slice) { c.change(func() { c.setSlice(keyOf(s), nil); c.reach(s) }) },
	}
}

// NodeFeed is for the watch of all Nodes. It calls changed only when a Peer or the Zone has changed, which a heartbeat does not do.
func (c *Cache) NodeFeed(changed func()) Feed[*v1.Node] {
	update := func(apply func()) {
		c.change(apply)
		changed()
	}
	return Feed[*v1.Node]{
		list: func(all []*v1.Node) {
			update(func() {
				clear(c.peers)
				for _, node := range all {
					c.setNode(node)
				}
			})
		},
		put: func(node *v1.Node) {
			c.mu.RLock()
			known := c.peers[node.Name] == PeerOf(node) && (node.Name != c.node || c.zone == node.Labels[v1.LabelTopologyZone])
			c.mu.RUnlock()
			if !known {
				update(func() { c.setNode(node) })
			}
		},
		remove: func(node *v1.Node) { update(func() { delete(c.peers, node.Name) }) },
	}
}

func (c *Cache) setNode(node *v1.Node) {
	c.peers[node.Name] = PeerOf(node)
	if node.Name == c.node {
		c.zone = node.Labels[v1.LabelTopologyZone]
	}
}

// Snapshot is all of a cache. It is part of a stored format.
type Snapshot struct {
	Services []*v1.Service                `json:"services,omitempty"`
	Slices   []*discoveryv1.EndpointSlice `json:"slices,omitempty"`
	Peers    []Peer                       `json:"peers,omitempty"`
	Zone     string                       `json:"zone,omitempty"`
}

// Snapshot is in a fixed order, so that an unchanged one can be told.
func (c *Cache) Snapshot() Snapshot {
	snapshot := Snapshot{Services: c.Services(func(*v1.Service) bool { return true }), Peers: c.Peers(), Zone: c.Zone()}
	c.mu.RLock()
	defer c.mu.RUnlock()
	snapshot.Slices = slices.SortedFunc(maps.Values(c.slices), func(a, b *discoveryv1.EndpointSlice) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return snapshot
}

// Restore fills a new cache.
func (c *Cache) Restore(snapshot Snapshot) {
	c.ServiceFeed().Listed(slices.DeleteFunc(snapshot.Services, func(s *v1.Service) bool { return s == nil }))
	c.SliceFeed().Listed(slices.DeleteFunc(snapshot.Slices, func(s *discoveryv1.EndpointSlice) bool { return s == nil }))
	c.change(func() {
		c.zone = snapshot.Zone
		for _, peer := range snapshot.Peers {
			c.peers[peer.Name] = peer
		}
	})
}
