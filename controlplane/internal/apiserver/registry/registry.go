// Package registry stores each kind in etcd, behind a watch cache, and gives it its subresources.
package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/utils/clock"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/kinds"
)

// keyPrefix is Kubernetes' own.
const keyPrefix = "/registry"

// Config is what a registry needs.
type Config struct {
	Etcd                         *etcd.Client
	SecretsKey                   []byte
	CompactionInterval, EventTTL time.Duration
	Ranges                       Ranges
	// MayReadPod can refuse the caller a pod that a get has found.
	MayReadPod func(ctx context.Context, pod *v1.Pod) error
	// IsNode reports whether the caller is a node.
	IsNode func(ctx context.Context) bool
}

// Registry holds the stores.
type Registry struct {
	Scheme   *runtime.Scheme
	Codecs   serializer.CodecFactory
	Versions []schema.GroupVersion
	// Storage has the resources and subresources of each group, by their path.
	Storage map[schema.GroupVersion]map[string]rest.Storage

	config        Config
	compactor     etcd3.Compactor
	stopCompactor func()
	stores        map[string]*store
}

// New returns once every cache is filled.
func New(ctx context.Context, config Config) (_ *Registry, err error) {
	if err := dropCacheSnapshots(); err != nil {
		return nil, err
	}
	scheme := newScheme(true)
	compactor := etcd3.NewCompactor(config.Etcd.Client.Client, config.CompactionInterval, clock.RealClock{}, nil)
	r := &Registry{
		Scheme: scheme, Codecs: serializer.NewCodecFactory(scheme), Storage: map[schema.GroupVersion]map[string]rest.Storage{},
		config: config, compactor: compactor, stopCompactor: compactor.Stop, stores: map[string]*store{},
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if err := errors.Join(addQueries(scheme), r.checkSecretsKey(ctx)); err != nil {
		return nil, err
	}
	for _, kind := range kinds.All() {
		if err := r.add(kind); err != nil {
			return nil, fmt.Errorf("storing %s: %w", kind.Resource.Resource, err)
		}
	}
	for resource, store := range r.stores {
		if err := store.awaitCache(ctx); err != nil {
			return nil, fmt.Errorf("reading the %s from etcd: %w", resource, err)
		}
	}
	return r, r.createSystemNamespaces(ctx)
}

func (r *Registry) add(kind kinds.Kind) error {
	if err := addFieldSelectors(r.Scheme, kind); err != nil {
		return err
	}
	store, err := r.newStore(kind)
	if err != nil {
		return err
	}
	version, resource := kind.Resource.GroupVersion(), kind.Resource.Resource
	r.stores[resource] = store
	if r.Storage[version] == nil {
		r.Versions, r.Storage[version] = append(r.Versions, version), map[string]rest.Storage{}
	}
	paths := r.Storage[version]
	paths[resource] = store
	switch resource {
	case "pods":
		store.DeleteStrategy, store.ReturnDeletedObject = podDeletion{r.Scheme, r}, true
		store.mayRead = func(ctx context.Context, pod runtime.Object) error { return r.config.MayReadPod(ctx, pod.(*v1.Pod)) }
		store.nodesReports = newSeats(statusSeats)
		paths["pods/binding"], paths["pods/eviction"] = binding{store}, eviction{store}
	case "namespaces":
		store.ShouldDeleteDuringUpdate, store.ReturnDeletedObject = isFinalized, true
		paths[resource], paths["namespaces/finalize"] = newNamespaces(store), newFinalize(store)
	case "events":
		store.nodesCreates = newSeats(eventSeats)
		store.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(r.config.EventTTL.Seconds()), nil }
	case "services":
		store.allocate, store.ReturnDeletedObject = r.allocateService, true
	case "nodes":
		store.allocate = r.allocateNode
	}
	if kind.Status != nil {
		store.status = newStatus(store)
		paths[resource+"/status"] = store.status
	}
	if kind.Scale != nil {
		paths[resource+"/scale"] = scale{store}
	}
	return nil
}

// Close stops the caches and the compaction.
func (r *Registry) Close() {
	for _, store := range r.stores {
		store.Destroy()
	}
	r.stopCompactor()
}

// NodeKey is the key of a Node in etcd.
func NodeKey(name string) string { return keyPrefix + "/nodes/" + name }
