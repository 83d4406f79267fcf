package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth/internal/api/kinds"
)

// part is a subresource that reads the whole object and writes a part of it.
type part struct {
	rest.Getter
	rest.TableConvertor
	whole  *store
	writer *genericregistry.Store
}

func newStatus(whole *store) part { return newPart(whole, *whole.kind.Status, "spec") }

func newPart(whole *store, rules kinds.Status, ignored string) part {
	strategy := whole.strategy
	strategy.kind.PrepareUpdate, strategy.kind.ValidateUpdate = rules.Prepare, rules.Validate
	strategy.kind.CreateOnUpdate, strategy.ignored = false, ignored
	writer := *whole.Store
	writer.UpdateStrategy, writer.ResetFieldsStrategy, writer.BeginUpdate = strategy, strategy, whole.checkLongMetadata
	return part{Getter: whole, TableConvertor: whole, whole: whole, writer: &writer}
}

func (p part) New() runtime.Object { return p.writer.New() }
func (part) Destroy()              {}

func (p part) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return p.writer.GetResetFields()
}

// Update never creates, not even for an apply.
func (p part) Update(ctx context.Context, name string, change rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (updated runtime.Object, _ bool, err error) {
	err = p.whole.forNode(ctx, p.whole.nodesReports).during(ctx, func() (err error) {
		updated, _, err = p.writer.Update(ctx, name, p.whole.asCallers(ctx, change), admitCreate, admitUpdate, false, options)
		return err
	})
	return updated, false, explainSize(err)
}
