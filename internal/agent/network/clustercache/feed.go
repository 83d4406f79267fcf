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

// Feed takes a watch's news of one kind. It implements apiclient.Observer.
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
func (d *Directory) ServiceFeed() Feed[*v1.Service] {
	return Feed[*v1.Service]{
		list:   func(all []*v1.Service) { d.change(func() { replace(d.services, all, d.setService) }) },
		put:    func(s *v1.Service) { d.change(func() { d.setService(keyOf(s), s) }) },
		remove: func(s *v1.Service) { d.change(func() { d.setService(keyOf(s), nil) }) },
	}
}

// SliceFeed is for the watch of all EndpointSlices.
func (d *Directory) SliceFeed() Feed[*discoveryv1.EndpointSlice] {
	type slice = *discoveryv1.EndpointSlice
	return Feed[slice]{
		list: func(all []slice) {
			d.change(func() {
				// The store may have been restored.
				d.revision = 0
				replace(d.slices, all, d.setSlice)
				for _, s := range all {
					d.reach(s)
				}
			})
		},
		put:    func(s slice) { d.change(func() { d.setSlice(keyOf(s), s); d.reach(s) }) },
		remove: func(s slice) { d.change(func() { d.setSlice(keyOf(s), nil); d.reach(s) }) },
	}
}

// NodeFeed is for the watch of all Nodes. It calls changed only when a Peer has changed, which a heartbeat does not do.
func (d *Directory) NodeFeed(changed func()) Feed[*v1.Node] {
	update := func(apply func()) {
		d.change(apply)
		changed()
	}
	return Feed[*v1.Node]{
		list: func(all []*v1.Node) {
			update(func() {
				clear(d.peers)
				for _, node := range all {
					d.peers[node.Name] = PeerOf(node)
				}
			})
		},
		put: func(node *v1.Node) {
			d.mu.RLock()
			known := d.peers[node.Name] == PeerOf(node)
			d.mu.RUnlock()
			if !known {
				update(func() { d.peers[node.Name] = PeerOf(node) })
			}
		},
		remove: func(node *v1.Node) { update(func() { delete(d.peers, node.Name) }) },
	}
}

// Snapshot is all of a directory. It is part of a stored format.
type Snapshot struct {
	Services []*v1.Service                `json:"services,omitempty"`
	Slices   []*discoveryv1.EndpointSlice `json:"slices,omitempty"`
	Peers    []Peer                       `json:"peers,omitempty"`
}

// Snapshot is in a fixed order, so that an unchanged one can be told.
func (d *Directory) Snapshot() Snapshot {
	snapshot := Snapshot{Services: d.Services(func(*v1.Service) bool { return true }), Peers: d.Peers()}
	d.mu.RLock()
	defer d.mu.RUnlock()
	snapshot.Slices = slices.SortedFunc(maps.Values(d.slices), func(a, b *discoveryv1.EndpointSlice) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return snapshot
}

// Restore fills a new directory.
func (d *Directory) Restore(snapshot Snapshot) {
	d.ServiceFeed().Listed(slices.DeleteFunc(snapshot.Services, func(s *v1.Service) bool { return s == nil }))
	d.SliceFeed().Listed(slices.DeleteFunc(snapshot.Slices, func(s *discoveryv1.EndpointSlice) bool { return s == nil }))
	d.change(func() {
		for _, peer := range snapshot.Peers {
			d.peers[peer.Name] = peer
		}
	})
}
