package metricsapi

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/internal/api/podspec"
)

// ConvertToTable gives kubectl get the same columns for nodes and pods.
func (API) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{Rows: []metav1.TableRow{}, ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: "The name of what was measured."},
		{Name: "cpu", Type: "string", Format: "quantity", Description: "Cores in use."},
		{Name: "memory", Type: "string", Format: "quantity", Description: "The working set."},
		{Name: "Window", Type: "string", Format: "duration", Description: "The time over which the CPU was measured."},
	}}
	addRow := func(item runtime.Object) error {
		add := func(name string, used v1.ResourceList, window metav1.Duration) {
			cells := []any{name, used.Cpu().String(), used.Memory().String(), window.Duration.String()}
			table.Rows = append(table.Rows, metav1.TableRow{Cells: cells, Object: runtime.RawExtension{Object: item}})
		}
		switch item := item.(type) {
		case *v1beta1.NodeMetrics:
			add(item.Name, item.Usage, item.Window)
		case *v1beta1.PodMetrics:
			var total v1.ResourceList
			for _, container := range item.Containers {
				total = podspec.Sum(total, container.Usage)
			}
			add(item.Name, total, item.Window)
		}
		return nil
	}
	if !meta.IsListType(object) {
		return table, addRow(object)
	}
	if err := meta.EachListItem(object, addRow); err != nil {
		return nil, fmt.Errorf("making the table's rows: %w", err)
	}
	return table, nil
}
