package registry

import (
	"context"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/client-go/tools/cache"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/kinds"
)

const nodeNameField = "spec.nodeName"

// store serves one kind.
type store struct {
	*genericregistry.Store
	kind       kinds.Kind
	strategy   strategy
	uncached   storage.Interface
	awaitCache func(context.Context) error
	isNode     func(context.Context) bool
	// status is zero for a kind that has none.
	status part

	// mayRead and allocate are nil for most kinds. On a create, old is nil.
	mayRead  func(ctx context.Context, object runtime.Object) error
	allocate func(ctx context.Context, object, old runtime.Object) error
	// allocating spares concurrent creates the retries that the guard would cost them.
	allocating sync.Mutex

	nodesCreates, nodesReports seats
}

func (r *Registry) newStore(kind kinds.Kind) (*store, error) {
	rules := strategy{ObjectTyper: r.Scheme, NameGenerator: names.SimpleNameGenerator, kind: kind}
	if kind.Status != nil {
		rules.ignored = "status"
	}
	s := &store{kind: kind, strategy: rules, isNode: r.config.IsNode}
	options := &generic.StoreOptions{AttrFunc: func(object runtime.Object) (labels.Set, fields.Set, error) {
		return object.(kinds.Object).GetLabels(), kind.Fields(object.(kinds.Object)), nil
	}}
	var indexed []string
	if kind.Name == "Pod" {
		nodeName := func(pod runtime.Object) string { return pod.(*v1.Pod).Spec.NodeName }
		indexed, options.TriggerFunc = []string{nodeNameField}, storage.IndexerFuncs{nodeNameField: nodeName}
		options.Indexers = &cache.Indexers{storage.FieldIndex(nodeNameField): func(pod any) ([]string, error) {
			return []string{nodeName(pod.(runtime.Object))}, nil
		}}
	}
	s.Store = &genericregistry.Store{
		NewFunc: func() runtime.Object { return kind.New() }, NewListFunc: kind.NewList,
		DefaultQualifiedResource:  kind.Resource.GroupResource(),
		SingularQualifiedResource: schema.GroupResource{Group: kind.Resource.Group, Resource: strings.ToLower(kind.Name)},
		PredicateFunc: func(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
			return storage.SelectionPredicate{Label: label, Field: field, GetAttrs: options.AttrFunc, IndexFields: indexed}
		},
		CreateStrategy: rules, UpdateStrategy: rules, DeleteStrategy: rules, ResetFieldsStrategy: rules, TableConvertor: table{kind},
		BeginCreate: func(ctx context.Context, object runtime.Object, options *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
			if err := r.requireRoom(kind, object, nil); err != nil {
				return nil, err
			}
			if kind.Namespaced {
				if err := r.requireOpenNamespace(ctx, kind, object.(kinds.Object).GetName(), len(options.DryRun) > 0); err != nil {
					return nil, err
				}
			}
			return s.beginWrite(ctx, object, nil)
		},
		BeginUpdate: func(ctx context.Context, object, old runtime.Object, options *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
			if err := r.requireRoom(kind, object, old); err != nil {
				return nil, err
			}
			if _, err := s.checkLongMetadata(ctx, object, old, options); err != nil {
				return nil, err
			}
			return s.beginWrite(ctx, object, old)
		},
	}
	var err error
	if options.RESTOptions, err = r.storageOptions(s); err != nil {
		return nil, err
	}
	return s, s.CompleteWithOptions(options)
}

// beginWrite allocates for a valid object. The library goes on to report what is wrong with any other.
func (s *store) beginWrite(ctx context.Context, object, old runtime.Object) (_ genericregistry.FinishFunc, err error) {
	if s.allocate != nil && s.prepareAndValidate(ctx, object, old) {
		err = s.allocate(ctx, object, old)
	}
	// A write that fails leaves nothing to undo.
	return func(context.Context, bool) {}, err
}

func (s *store) prepareAndValidate(ctx context.Context, object, old runtime.Object) (valid bool) {
	if old == nil {
		s.strategy.PrepareForCreate(ctx, object)
		return len(s.strategy.Validate(ctx, object)) == 0
	}
	// This also fills in the UID and the times, which a manifest lacks and validation needs.
	return rest.BeforeUpdate(s.strategy, ctx, object, old) == nil
}

func (s *store) ShortNames() []string { return s.kind.ShortNames }
func (s *store) Categories() []string { return s.kind.Categories }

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
		defer s.allocating.Unlock()
	}
	err = s.forNode(ctx, s.nodesCreates).during(ctx, func() error {
		return etcd.Guarded(ctx, func(ctx context.Context) (err error) {
			created, err = s.Store.Create(ctx, object.DeepCopyObject(), admit, options)
			return err
		})
	})
	return created, explainSize(err)
}

func (s *store) Update(ctx context.Context, name string, change rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions) (updated runtime.Object, created bool, err error) {
	err = etcd.Guarded(ctx, func(ctx context.Context) (err error) {
		updated, created, err = s.Store.Update(ctx, name, s.asCallers(ctx, change), admitCreate, admitUpdate, mayCreate, options)
		return err
	})
	return updated, created, explainSize(err)
}

func (s *store) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	deleted, gone, err := s.Store.Delete(ctx, name, admit, options)
	return deleted, gone, explainSize(err)
}
