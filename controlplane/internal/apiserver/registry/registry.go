// Package registry stores each resource of the catalogue in etcd, behind a watch cache, and gives it its subresources.
//
// The library turns only an unwrapped API error into its status code, so the stores pass errors on unchanged.
package registry

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/utils/clock"

	"berth/controlplane/internal/apiserver/scheme"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

const (
	// keyPrefix is Kubernetes' own.
	keyPrefix = "/registry"
	// newCacheTimeout is how long the routes of an added resource wait for its cache.
	newCacheTimeout = 2 * time.Second
)

// Config is what a registry needs.
type Config struct {
	Catalog                      *catalog.Catalog
	Etcd                         *etcd.Client
	Keys                         *pki.Keyring
	CompactionInterval, EventTTL time.Duration
	Ranges                       Ranges
	// OnPolicyChange is called after each write of a policy object through this server. It must not block.
	OnPolicyChange func()
}

// Registry holds the stores.
type Registry struct {
	config        Config
	compactor     etcd3.Compactor
	stopCompactor func()
	current       atomic.Pointer[Stores]
}

// Stores are those of one snapshot of the catalogue.
type Stores struct {
	Snapshot *catalog.Snapshot
	Scheme   *runtime.Scheme
	Codecs   serializer.CodecFactory

	byResource map[schema.GroupResource]*store
	byType     map[reflect.Type]*store
}

// New returns once every cache is filled.
func New(ctx context.Context, config Config) (*Registry, error) {
	if err := dropCacheSnapshots(); err != nil {
		return nil, err
	}
	compactor := etcd3.NewCompactor(config.Etcd.Client.Client, config.CompactionInterval, clock.RealClock{}, nil)
	r := &Registry{config: config, compactor: compactor, stopCompactor: compactor.Stop}
	r.current.Store(&Stores{})
	if err := r.start(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Registry) start(ctx context.Context) error {
	if err := r.checkSecretsKey(ctx); err != nil {
		return err
	}
	stores, err := r.newStores(r.config.Catalog.Snapshot())
	if err != nil {
		return err
	}
	r.current.Store(stores)
	if err := stores.awaitCaches(ctx); err != nil {
		return err
	}
	return r.createSystemNamespaces(ctx)
}

// Current returns the stores that are being served.
func (r *Registry) Current() *Stores { return r.current.Load() }

// Update moves on to a newer snapshot, if serve accepts its stores. Those of unchanged entries stay as they are, with their watches.
// It must not be called twice at once, or with Close.
func (r *Registry) Update(ctx context.Context, snapshot *catalog.Snapshot, serve func(*Stores) error) error {
	before := r.Current()
	after, err := r.newStores(snapshot)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, newCacheTimeout)
	defer cancel()
	// A cache that is slow must not hold up other changes. Until it is filled, its clients are told to try again.
	_ = after.awaitCaches(ctx)
	if err := serve(after); err != nil {
		after.destroyExcept(before)
		return err
	}
	r.current.Store(after)
	before.destroyExcept(after)
	return nil
}

func (r *Registry) newStores(snapshot *catalog.Snapshot) (*Stores, error) {
	types, err := scheme.New(snapshot)
	if err != nil {
		return nil, err
	}
	before := r.Current()
	stores := &Stores{Snapshot: snapshot, Scheme: types, Codecs: serializer.NewCodecFactory(types), byResource: map[schema.GroupResource]*store{}, byType: map[reflect.Type]*store{}}
	for _, resource := range snapshot.Resources() {
		name := resource.GroupResource()
		s := before.byResource[name]
		if s == nil || s.resource.Revision != resource.Revision {
			s, err = r.newStore(resource, stores)
			if err != nil {
				stores.destroyExcept(before)
				return nil, fmt.Errorf("making the store of %s: %w", name, err)
			}
		}
		stores.byResource[name] = s
		stores.byType[reflect.TypeOf(resource.New())] = s
	}
	return stores, nil
}

// Close stops the caches and the compaction.
func (r *Registry) Close() {
	r.Current().destroyExcept(&Stores{})
	r.stopCompactor()
}

// builtin returns the store of a resource that cannot leave the catalogue.
func (r *Registry) builtin(name schema.GroupResource) *store { return r.Current().byResource[name] }

// Paths returns the resources and subresources of one version of a group, by their path.
func (s *Stores) Paths(version schema.GroupVersion) map[string]rest.Storage {
	paths := map[string]rest.Storage{}
	for name, store := range s.byResource {
		if !slices.Contains(store.resource.GroupVersions(), version) {
			continue
		}
		paths[name.Resource] = store.served
		for subresource, storage := range store.subresources {
			paths[name.Resource+"/"+subresource] = storage
		}
	}
	return paths
}

func (s *Stores) awaitCaches(ctx context.Context) error {
	for name, store := range s.byResource {
		if err := store.awaitCache(ctx); err != nil {
			return fmt.Errorf("reading the %s from etcd: %w", name, err)
		}
	}
	return nil
}

func (s *Stores) destroyExcept(kept *Stores) {
	for name, store := range s.byResource {
		if kept.byResource[name] != store {
			store.Destroy()
		}
	}
}

// NodeKey is the key of a Node in etcd.
func NodeKey(name string) string { return keyPrefix + "/nodes/" + name }
