package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth/controlplane/internal/storage/etcd"
	"berth/internal/api/catalog"
)

// partialWriter is a subresource that reads the whole object and writes a part of it.
type partialWriter struct {
	rest.Getter
	rest.TableConvertor
	parent *store
	writer *genericregistry.Store
}

func newStatus(parent *store) partialWriter {
	return newPartialWriter(parent, *parent.resource.Status, "spec")
}

// newPartialWriter takes the rules of its writes, and the top-level field that they leave alone.
func newPartialWriter(parent *store, rules catalog.Status, ignored string) partialWriter {
	resource := *parent.resource
	resource.PrepareUpdate = rules.Prepare
	resource.ValidateUpdate = rules.Validate
	resource.CreateOnUpdate = false
	strategy := parent.strategy
	strategy.resource = &resource
	strategy.ignored = ignored
	writer := *parent.Store
	writer.UpdateStrategy = strategy
	writer.ResetFieldsStrategy = strategy
	writer.BeginUpdate = func(_ context.Context, object, _ runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
		return finishNothing, parent.checkLongMetadata(object)
	}
	return partialWriter{Getter: parent, TableConvertor: parent, parent: parent, writer: &writer}
}

func (p partialWriter) New() runtime.Object { return p.writer.New() }
func (partialWriter) Destroy()              {}

func (p partialWriter) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return p.writer.GetResetFields()
}

// Update never creates, not even for an apply.
func (p partialWriter) Update(ctx context.Context, name string, change rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (updated runtime.Object, _ bool, err error) {
	err = etcd.Guarded(ctx, func(ctx context.Context) (err error) {
		updated, _, err = p.writer.Update(ctx, name, untrackedForNode(ctx, change), admitCreate, admitUpdate, false, options)
		return err //nolint:wrapcheck // The library reads the error by its type.
	})
	return updated, false, explainSize(err)
}
