package registry

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/client-go/tools/cache"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
	"berth/internal/api/stall"
)

// store serves one resource.
type store struct {
	*genericregistry.Store
	resource *catalog.Resource
	strategy strategy
	// objects lets admission plugins convert and default the resource's objects.
	objects    admission.ObjectInterfaces
	uncached   storage.Interface
	awaitCache func(context.Context) error
	// cacheUnused is true until the watch cache takes in its first object.
	cacheUnused atomic.Bool

	// served answers at the resource's own path. It is the store itself, unless an extension replaces it.
	served       rest.Storage
	subresources map[string]rest.Storage

	// The rest is for extensions, and zero for most resources. On a create, old is nil.
	mayRead  func(ctx context.Context, object runtime.Object) error
	allocate func(ctx context.Context, object, old runtime.Object) error
	// allocating spares concurrent creates the retries that the guard would cost them.
	allocating sync.Mutex
}

func (r *Registry) newStore(resource *catalog.Resource) (*store, error) {
	s := &store{
		resource:     resource,
		strategy:     strategy{ObjectTyper: r.Scheme, NameGenerator: names.SimpleNameGenerator, resource: resource},
		objects:      admission.NewObjectInterfacesFromScheme(r.Scheme),
		subresources: map[string]rest.Storage{},
	}
	s.served = s
	if resource.Status != nil {
		s.strategy.ignored = "status"
	}
	options, indexed := selectionOptions(resource)
	s.Store = &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return resource.New() },
		NewListFunc:               resource.NewList,
		DefaultQualifiedResource:  resource.GroupResource(),
		SingularQualifiedResource: schema.GroupResource{Group: resource.Group, Resource: strings.ToLower(resource.Kind)},
		PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: options.AttrFunc, IndexFields: indexed}
		},
		CreateStrategy:      s.strategy,
		UpdateStrategy:      s.strategy,
		DeleteStrategy:      s.strategy,
		ResetFieldsStrategy: s.strategy,
		TableConvertor:      table{resource},
		ReturnDeletedObject: resource.ReturnDeletedObject,
		BeginCreate: func(ctx context.Context, object runtime.Object, options *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
			return finishNothing, r.beginCreate(ctx, s, object, len(options.DryRun) > 0)
		},
		BeginUpdate: func(ctx context.Context, object, old runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
			return finishNothing, r.beginUpdate(ctx, s, object, old)
		},
	}
	if resource.Ephemeral {
		s.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(r.config.EventTTL.Seconds()), nil }
	}
	options.RESTOptions = r.storageOptions(s)
	if err := s.CompleteWithOptions(options); err != nil {
		return nil, fmt.Errorf("opening its storage: %w", err)
	}
	if extend := r.extensions()[resource.GroupResource()]; extend != nil {
		extend(s)
	}
	// The status subresource copies the store, so it comes last.
	if resource.Status != nil {
		s.subresources["status"] = newStatus(s)
	}
	if resource.Scale != nil {
		s.subresources["scale"] = scale{s}
	}
	return s, nil
}

// selectionOptions say how selectors see an object, and which of its fields the watch cache indexes.
func selectionOptions(resource *catalog.Resource) (options *generic.StoreOptions, indexed []string) {
	options = &generic.StoreOptions{AttrFunc: func(object runtime.Object) (labels.Set, fields.Set, error) {
		return object.(catalog.Object).GetLabels(), resource.Fields(object.(catalog.Object)), nil
	}}
	index := resource.Index
	if index == nil {
		return options, nil
	}
	value := func(object runtime.Object) string { return index.Value(object.(catalog.Object)) }
	options.TriggerFunc = storage.IndexerFuncs{index.Field: value}
	options.Indexers = &cache.Indexers{storage.FieldIndex(index.Field): func(object any) ([]string, error) {
		return []string{value(object.(runtime.Object))}, nil
	}}
	return options, []string{index.Field}
}

// finishNothing ends every write, as one that fails leaves nothing to undo.
func finishNothing(context.Context, bool) {}

func (r *Registry) beginCreate(ctx context.Context, s *store, object runtime.Object, dryRun bool) error {
	if err := r.requireSpace(s.resource, object, nil); err != nil {
		return err
	}
	if s.resource.Namespaced {
		if err := r.requireOpenNamespace(ctx, s.resource.GroupResource(), object.(catalog.Object).GetName(), dryRun); err != nil {
			return err
		}
	}
	return s.allocateIfValid(ctx, object, nil)
}

func (r *Registry) beginUpdate(ctx context.Context, s *store, object, old runtime.Object) error {
	if err := r.requireSpace(s.resource, object, old); err != nil {
		return err
	}
	if err := s.checkLongMetadata(object); err != nil {
		return err
	}
	return s.allocateIfValid(ctx, object, old)
}

// allocateIfValid leaves it to the library to report what is wrong with an invalid object.
func (s *store) allocateIfValid(ctx context.Context, object, old runtime.Object) error {
	if s.allocate == nil || !s.prepareAndValidate(ctx, object, old) {
		return nil
	}
	return s.allocate(ctx, object, old)
}

func (s *store) prepareAndValidate(ctx context.Context, object, old runtime.Object) (valid bool) {
	if old == nil {
		s.strategy.PrepareForCreate(ctx, object)
		return len(s.strategy.Validate(ctx, object)) == 0
	}
	// This also fills in the UID and the times, which a manifest lacks and validation needs.
	return rest.BeforeUpdate(s.strategy, ctx, object, old) == nil
}

func (s *store) ShortNames() []string { return s.resource.ShortNames }
func (s *store) Categories() []string { return s.resource.Categories }

func (s *store) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.Store.Get(ctx, name, options)
	if err == nil && s.mayRead != nil {
		err = s.mayRead(ctx, object)
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

func (s *store) Create(ctx context.Context, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (created runtime.Object, err error) {
	if s.allocate != nil {
		s.allocating.Lock()
		var unlock func()
		ctx, unlock = stall.Notify(ctx, s.allocating.Unlock)
		defer unlock()
	}
	err = etcd.Guarded(ctx, func(ctx context.Context) (err error) {
		created, err = s.Store.Create(ctx, object.DeepCopyObject(), admit, options)
		return err //nolint:wrapcheck // The library reads the error by its type.
	})
	return created, explainSize(err)
}

func (s *store) Update(ctx context.Context, name string, change rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions) (updated runtime.Object, created bool, err error) {
	err = etcd.Guarded(ctx, func(ctx context.Context) (err error) {
		updated, created, err = s.Store.Update(ctx, name, untrackedForNode(ctx, change), admitCreate, admitUpdate, mayCreate, options)
		return err //nolint:wrapcheck // The library reads the error by its type.
	})
	return updated, created, explainSize(err)
}

func (s *store) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	deleted, gone, err := s.Store.Delete(ctx, name, admit, options)
	return deleted, gone, explainSize(err)
}
