package registry

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/catalog"
)

// table gives kubectl get its columns.
type table struct{ resource *catalog.Resource }

func (t table) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	result := &metav1.Table{Rows: []metav1.TableRow{}}
	now := time.Now()
	if options, _ := options.(*metav1.TableOptions); options == nil || !options.NoHeaders {
		result.ColumnDefinitions = t.resource.Columns
	}
	addRow := func(item runtime.Object) error {
		// The answer to a delete can be a Status.
		if object, ok := item.(catalog.Object); ok {
			row := t.resource.Row(object, now)
			row.Object = runtime.RawExtension{Object: item}
			result.Rows = append(result.Rows, row)
		}
		return nil
	}
	if one, ok := object.(catalog.Object); ok {
		result.ResourceVersion = one.GetResourceVersion()
	}
	if !meta.IsListType(object) {
		return result, addRow(object)
	}
	list := object.(metav1.ListInterface)
	result.ResourceVersion = list.GetResourceVersion()
	result.Continue = list.GetContinue()
	result.RemainingItemCount = list.GetRemainingItemCount()
	if err := meta.EachListItem(object, addRow); err != nil {
		return nil, fmt.Errorf("making the table's rows: %w", err)
	}
	return result, nil
}
