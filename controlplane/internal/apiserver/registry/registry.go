// Package registry stores each resource of the catalogue in etcd, behind a watch cache, and gives it its subresources.
//
// The library turns only an unwrapped API error into its status code, so the stores pass errors on unchanged.
package registry

import (
	"context"
	"fmt"
	"reflect"
	"slices"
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

// keyPrefix is Kubernetes' own.
const keyPrefix = "/registry"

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

// Registry holds the stores of the built-in resources.
type Registry struct {
	Scheme *runtime.Scheme
	Codecs serializer.CodecFactory

	config        Config
	compactor     etcd3.Compactor
	stopCompactor func()
	byResource    map[schema.GroupResource]*store
	byType        map[reflect.Type]*store
}

// New returns once every cache is filled.
func New(ctx context.Context, config Config) (*Registry, error) {
	if err := dropCacheSnapshots(); err != nil {
		return nil, err
	}
	types, err := scheme.New(config.Catalog.BuiltIn())
	if err != nil {
		return nil, err
	}
	compactor := etcd3.NewCompactor(config.Etcd.Client.Client, config.CompactionInterval, clock.RealClock{}, nil)
	r := &Registry{
		Scheme: types, Codecs: serializer.NewCodecFactory(types),
		config: config, compactor: compactor, stopCompactor: compactor.Stop,
		byResource: map[schema.GroupResource]*store{}, byType: map[reflect.Type]*store{},
	}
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
	for _, resource := range r.config.Catalog.BuiltIn().Resources() {
		s, err := r.newStore(resource)
		if err != nil {
			return fmt.Errorf("making the store of %s: %w", resource.GroupResource(), err)
		}
		r.byResource[resource.GroupResource()] = s
		r.byType[reflect.TypeOf(resource.New())] = s
	}
	for name, s := range r.byResource {
		if err := s.awaitCache(ctx); err != nil {
			return fmt.Errorf("reading the %s from etcd: %w", name, err)
		}
	}
	return r.createSystemNamespaces(ctx)
}

// Close stops the caches and the compaction.
func (r *Registry) Close() {
	for _, s := range r.byResource {
		s.Destroy()
	}
	r.stopCompactor()
}

func (r *Registry) builtin(name schema.GroupResource) *store { return r.byResource[name] }

// Paths returns the resources and subresources of one version of a group, by their path.
func (r *Registry) Paths(version schema.GroupVersion) map[string]rest.Storage {
	paths := map[string]rest.Storage{}
	for name, store := range r.byResource {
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

// NodeKey is the key of a Node in etcd.
func NodeKey(name string) string { return keyPrefix + "/nodes/" + name }
