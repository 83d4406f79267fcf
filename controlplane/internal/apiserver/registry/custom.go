package registry

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

const (
	// newCacheTimeout is how long a watch waits for its cache to be filled, before its client is told to try again.
	newCacheTimeout = 2 * time.Second
	// closeTimeout is for a cache that waits for a conversion webhook. That call cannot be cancelled, and ends by itself.
	closeTimeout = time.Second
)

// CustomStorage is where the library keeps custom resources. It makes their stores itself, so the rules that every
// write has to pass are applied here, below them.
type CustomStorage struct {
	registry *Registry
	quota    admission.ValidationInterface

	mu sync.Mutex
	// caches is nil after Close.
	caches map[*watchCache]bool
	opened int
}

// CustomStorage takes the admission plugin of quotas.
func (r *Registry) CustomStorage(quota admission.ValidationInterface) *CustomStorage {
	return &CustomStorage{registry: r, quota: quota, caches: map[*watchCache]bool{}}
}

func customPath(resource schema.GroupResource) string {
	return resource.Group + "/" + resource.Resource
}

// GetRESTOptions implements generic.RESTOptionsGetter.
func (c *CustomStorage) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	config := storagebackend.Config{Codec: unstructured.UnstructuredJSONScheme}
	return c.registry.restOptions(config.ForResource(resource), customPath(resource), identity.NewEncryptCheckTransformer(), c.open), nil
}

// open is called for each version of a resource, and again when its definition has changed.
func (c *CustomStorage) open(config cacher.Config) (storage.Interface, func(), error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.caches == nil {
		return nil, nil, errors.New("the server is stopping")
	}
	c.opened++
	cache, err := newWatchCache(fmt.Sprint(config.GroupResource, "/", c.opened), config)
	if err != nil {
		return nil, nil, err
	}
	c.caches[cache] = true
	stop := func() {
		c.mu.Lock()
		running := c.caches[cache]
		delete(c.caches, cache)
		c.mu.Unlock()
		if running {
			cache.stop()
		}
	}
	return customStore{Interface: noFutureWatches{cache}, cache: cache, resource: config.GroupResource, rules: c}, stop, nil
}

// Close stops the caches, which the library offers no way to do.
func (c *CustomStorage) Close() {
	c.mu.Lock()
	caches := c.caches
	c.caches = nil
	c.mu.Unlock()
	stopping, stopped := context.WithTimeout(context.Background(), closeTimeout)
	go func() {
		defer stopped()
		var stops sync.WaitGroup
		for cache := range caches {
			stops.Go(cache.stop)
		}
		stops.Wait()
	}()
	<-stopping.Done()
}

// CheckDryRun refuses what a create would be refused for here. A dry run never comes as far as the store.
func (c *CustomStorage) CheckDryRun(ctx context.Context, resource schema.GroupResource, object runtime.Object) error {
	return etcd.Guarded(ctx, func(ctx context.Context) error { return c.checkCreate(ctx, resource, object.(catalog.Object), true) })
}

func (c *CustomStorage) checkCreate(ctx context.Context, resource schema.GroupResource, object catalog.Object, dryRun bool) error {
	if err := c.requireSpace(resource, object, nil); err != nil {
		return err
	}
	if err := c.registry.requireOpenDefinition(ctx, resource, object.GetName(), dryRun); err != nil {
		return err
	}
	if object.GetNamespace() == "" {
		return nil
	}
	if err := c.registry.requireOpenNamespace(ctx, resource, object.GetName(), dryRun); err != nil {
		return err
	}
	kind := object.GetObjectKind().GroupVersionKind()
	caller, _ := request.UserFrom(ctx)
	write := admission.NewAttributesRecord(object, nil, kind, object.GetNamespace(), object.GetName(), resource.WithVersion(kind.Version), "",
		admission.Create, &metav1.CreateOptions{}, dryRun, caller)
	return c.quota.Validate(ctx, write, nil) //nolint:wrapcheck // The library reads the error by its type.
}

func (c *CustomStorage) requireSpace(resource schema.GroupResource, object, old runtime.Object) error {
	return c.registry.requireSpace(&catalog.Resource{GroupVersionResource: resource.WithVersion("")}, object, old)
}

// CountCustom asks etcd how many objects of a custom resource a namespace has.
func (r *Registry) CountCustom(ctx context.Context, resource schema.GroupResource, namespace string) (int, error) {
	counted, err := r.config.Etcd.KV.Get(ctx, path.Join(keyPrefix, customPath(resource), namespace)+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, fmt.Errorf("counting the %s of namespace %s: %w", resource, namespace, err)
	}
	return int(counted.Count), nil
}

// CustomLeft returns how many objects a custom resource has, and the first as NAMESPACE/NAME or NAME.
func (r *Registry) CustomLeft(ctx context.Context, resource schema.GroupResource) (count int64, first string, err error) {
	prefix := path.Join(keyPrefix, customPath(resource)) + "/"
	left, err := r.config.Etcd.KV.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	if err != nil {
		return 0, "", fmt.Errorf("counting the %s: %w", resource, err)
	}
	for _, stored := range left.Kvs {
		first = strings.TrimPrefix(string(stored.Key), prefix)
	}
	return left.Count, first, nil
}

// ConfirmDeleted answers NotFound for an object whose definition has gone. Any other error means that it may be stored still,
// as it is when someone has taken the definition's finalizer off.
func (d Direct) ConfirmDeleted(ctx context.Context, resource schema.GroupResource, key types.NamespacedName) error {
	counted, err := d.registry.config.Etcd.KV.Get(ctx, path.Join(keyPrefix, customPath(resource), key.Namespace, key.Name), clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("looking for %s %s: %w", resource, key, err)
	}
	if counted.Count > 0 {
		return fmt.Errorf("%s %s has outlasted its definition", resource, key)
	}
	return apierrors.NewNotFound(resource, key.Name)
}

// customStore holds one version of a custom resource.
type customStore struct {
	storage.Interface
	cache    *watchCache
	resource schema.GroupResource
	rules    *CustomStorage
}

func (s customStore) Create(ctx context.Context, key string, object, written runtime.Object, ttl uint64) error {
	return explainSize(etcd.Guarded(ctx, func(ctx context.Context) error {
		if err := s.rules.checkCreate(ctx, s.resource, object.(catalog.Object), false); err != nil {
			return err
		}
		return s.Interface.Create(ctx, key, object, written, ttl)
	}))
}

// GuaranteedUpdate also creates, for an apply.
func (s customStore) GuaranteedUpdate(ctx context.Context, key string, written runtime.Object, ignoreNotFound bool, preconditions *storage.Preconditions,
	update storage.UpdateFunc, cached runtime.Object) error {
	return explainSize(etcd.Guarded(ctx, func(ctx context.Context) error {
		checked := func(old runtime.Object, about storage.ResponseMeta) (runtime.Object, *uint64, error) {
			object, ttl, err := update(old, about)
			switch {
			case err != nil:
				return nil, nil, err
			case old.(catalog.Object).GetUID() == "":
				return object, ttl, s.rules.checkCreate(ctx, s.resource, object.(catalog.Object), false)
			}
			return object, ttl, s.rules.requireSpace(s.resource, object, old)
		}
		return s.Interface.GuaranteedUpdate(ctx, key, written, ignoreNotFound, preconditions, checked, cached)
	}))
}

// GetList asks etcd while the cache is not filled. With a broken conversion webhook that lasts, and must not keep
// anyone from listing a namespace that has nothing to convert.
//
//nolint:wrapcheck // The library reads the error by its type.
func (s customStore) GetList(ctx context.Context, key string, options storage.ListOptions, into runtime.Object) error {
	if s.cache.ReadinessCheck() != nil {
		return s.cache.Interface.GetList(ctx, key, options, into)
	}
	return s.Interface.GetList(ctx, key, options, into)
}

// Watch waits for the cache, which only begins to fill with the resource's first request.
func (s customStore) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	filling, cancel := context.WithTimeout(ctx, newCacheTimeout)
	defer cancel()
	// The cache itself tells the client why it is not ready.
	_ = s.cache.awaitFilled(filling)
	return s.Interface.Watch(ctx, key, options) //nolint:wrapcheck // The library reads the error by its type.
}
