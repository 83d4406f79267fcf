// Package clustercache is what a node knows of the cluster's Services, their endpoints and the other nodes.
package clustercache

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// Key names a Service or a slice.
type Key = types.NamespacedName

func keyOf(object metav1.Object) Key {
	return Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func serviceOf(slice *discoveryv1.EndpointSlice) Key {
	return Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// Entry is a Service with its IPv4 slices. Service is nil for one that does not exist.
type Entry struct {
	Key
	Service *v1.Service
	Slices  []*discoveryv1.EndpointSlice
}

// Cache is safe for concurrent use. The objects that go in and come out must not be changed.
type Cache struct {
	node string

	mu       sync.RWMutex
	services map[Key]*v1.Service
	slices   map[Key]*discoveryv1.EndpointSlice
	// slicesOf is by Service. backers has this node's pods, with whether each slice that lists them routes to them.
	slicesOf map[Key]sets.Set[Key]
	backers  map[types.UID]map[Key]bool
	peers    map[string]Peer
	zone     string
	// revision is the newest resource version of a slice. Nodes that have the same one agree on every endpoint.
	revision uint64
	trackers sets.Set[*Changes]
	moved    chan struct{}
}

// New returns an empty cache for a node.
func New(node string) *Cache {
	return &Cache{
		node:     node,
		services: map[Key]*v1.Service{},
		slices:   map[Key]*discoveryv1.EndpointSlice{},
		slicesOf: map[Key]sets.Set[Key]{},
		backers:  map[types.UID]map[Key]bool{},
		peers:    map[string]Peer{},
		trackers: sets.New[*Changes](),
		moved:    make(chan struct{}),
	}
}

// Moved is closed at the next change. Get it before reading, so as to miss none.
func (c *Cache) Moved() <-chan struct{} {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.moved
}

func (c *Cache) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	apply()
	close(c.moved)
	c.moved = make(chan struct{})
}

// slim keeps of an object's metadata what is used here.
func slim(meta metav1.ObjectMeta) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion}
	if service := meta.Labels[discoveryv1.LabelServiceName]; service != "" {
		kept.Labels = map[string]string{discoveryv1.LabelServiceName: service}
	}
	return kept
}

func (c *Cache) setService(key Key, service *v1.Service) {
	delete(c.services, key)
	if service != nil {
		c.services[key] = &v1.Service{ObjectMeta: slim(service.ObjectMeta), Spec: service.Spec, Status: service.Status}
		// An Event about the Service names it.
		c.services[key].UID = service.UID
	}
	c.touch(key)
}

func (c *Cache) setSlice(key Key, slice *discoveryv1.EndpointSlice) {
	if old := c.slices[key]; old != nil {
		delete(c.slices, key)
		c.slicesOf[serviceOf(old)].Delete(key)
		if len(c.slicesOf[serviceOf(old)]) == 0 {
			delete(c.slicesOf, serviceOf(old))
		}
		c.touch(serviceOf(old))
		c.eachOwnPod(old, func(uid types.UID, _ bool) {
			delete(c.backers[uid], key)
			if len(c.backers[uid]) == 0 {
				delete(c.backers, uid)
			}
		})
	}
	if slice == nil || slice.AddressType != discoveryv1.AddressTypeIPv4 {
		return
	}
	c.slices[key] = &discoveryv1.EndpointSlice{
		ObjectMeta:  slim(slice.ObjectMeta),
		AddressType: slice.AddressType,
		Endpoints:   slice.Endpoints,
		Ports:       slice.Ports,
	}
	c.slicesOf[serviceOf(slice)] = c.slicesOf[serviceOf(slice)].Union(sets.New(key))
	c.touch(serviceOf(slice))
	c.eachOwnPod(slice, func(uid types.UID, routed bool) {
		if c.backers[uid] == nil {
			c.backers[uid] = map[Key]bool{}
		}
		c.backers[uid][key] = routed
	})
}

func (c *Cache) isOwn(endpoint discoveryv1.Endpoint) bool {
	return endpoint.TargetRef != nil && endpoint.NodeName != nil && *endpoint.NodeName == c.node
}

func (c *Cache) eachOwnPod(slice *discoveryv1.EndpointSlice, visit func(uid types.UID, routed bool)) {
	for _, endpoint := range slice.Endpoints {
		if c.isOwn(endpoint) {
			// A pod that terminates or no longer serves has left its Service as far as it can. As the last resort, or with
			// publishNotReadyAddresses, it still gets connections, and waiting would not change that.
			visit(endpoint.TargetRef.UID, Ready(endpoint) && isServing(endpoint) && !isTerminating(endpoint))
		}
	}
}

func (c *Cache) reach(slice *discoveryv1.EndpointSlice) {
	version, _ := strconv.ParseUint(slice.ResourceVersion, 10, 64)
	c.revision = max(c.revision, version)
}

// Ready takes an unknown state as ready, as Kubernetes asks.
func Ready(endpoint discoveryv1.Endpoint) bool {
	return len(endpoint.Addresses) > 0 && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready)
}

func isServing(endpoint discoveryv1.Endpoint) bool {
	return ptr.Deref(endpoint.Conditions.Serving, true)
}

func isTerminating(endpoint discoveryv1.Endpoint) bool {
	return ptr.Deref(endpoint.Conditions.Terminating, false)
}

// Routable reports whether an endpoint may get new connections, if only as the last resort.
func Routable(endpoint discoveryv1.Endpoint) bool {
	return Ready(endpoint) || len(endpoint.Addresses) > 0 && isServing(endpoint) && isTerminating(endpoint)
}

// Node is the name of the node that has the cache.
func (c *Cache) Node() string { return c.node }

// Zone is that node's, or "".
func (c *Cache) Zone() string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.zone
}

func (c *Cache) entry(key Key) Entry {
	entry := Entry{Key: key, Service: c.services[key]}
	for slice := range c.slicesOf[key] {
		entry.Slices = append(entry.Slices, c.slices[slice])
	}
	slices.SortFunc(entry.Slices, func(a, b *discoveryv1.EndpointSlice) int { return cmp.Compare(a.Name, b.Name) })
	return entry
}

// Lookup finds a Service.
func (c *Cache) Lookup(key Key) Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entry(key)
}

// Services lists those for which keep is true, by namespace and name.
func (c *Cache) Services(keep func(*v1.Service) bool) (services []*v1.Service) {
	c.mu.RLock()
	for _, service := range c.services {
		if keep(service) {
			services = append(services, service)
		}
	}
	c.mu.RUnlock()
	slices.SortFunc(services, func(a, b *v1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return services
}

// Backing says whether a pod of this node is listed behind a Service, whether it has yet to leave it, and as of which revision.
func (c *Cache) Backing(uid types.UID) (listed, routed bool, revision uint64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.backers[uid]) > 0, slices.Contains(slices.Collect(maps.Values(c.backers[uid])), true), c.revision
}

// ownEndpoints has those of this node's pods that have an address.
func (c *Cache) ownEndpoints() (own []discoveryv1.Endpoint) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	listing := sets.New[Key]()
	for _, listings := range c.backers {
		for slice := range listings {
			listing.Insert(slice)
		}
	}
	for slice := range listing {
		for _, endpoint := range c.slices[slice].Endpoints {
			if c.isOwn(endpoint) && len(endpoint.Addresses) > 0 {
				own = append(own, endpoint)
			}
		}
	}
	return own
}

func podOf(endpoint discoveryv1.Endpoint) Key {
	return Key{Namespace: endpoint.TargetRef.Namespace, Name: endpoint.TargetRef.Name}
}

// ListedAddresses are those by which Services list this node's pods. They go by name, as a static pod is listed with its mirror's UID.
func (c *Cache) ListedAddresses() map[netip.Addr]Key {
	listed := map[netip.Addr]Key{}
	for _, endpoint := range c.ownEndpoints() {
		if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
			listed[address] = podOf(endpoint)
		}
	}
	return listed
}

// UIDOf is that by which a Service lists a pod of this node, or "".
func (c *Cache) UIDOf(name Key) types.UID {
	for _, endpoint := range c.ownEndpoints() {
		if podOf(endpoint) == name {
			return endpoint.TargetRef.UID
		}
	}
	return ""
}
