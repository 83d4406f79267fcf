package metricsapi

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/internal/usage"
)

type nodes struct{ API }

func (nodes) New() runtime.Object     { return &v1beta1.NodeMetrics{} }
func (nodes) NewList() runtime.Object { return &v1beta1.NodeMetricsList{} }
func (nodes) Destroy()                {}
func (nodes) NamespaceScoped() bool   { return false }
func (nodes) GetSingularName() string { return "" }

func (n nodes) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	node, err := n.Cluster.Node(ctx, name)
	if err != nil {
		return nil, err
	}
	reports, err := n.gatherOne(ctx, name)
	if err != nil {
		return nil, err
	}
	return new(nodeMetrics(node, reports.Answered[name])), nil
}

func (n nodes) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	all, err := n.Cluster.CachedNodes(ctx)
	if err != nil {
		return nil, err
	}
	selected := slices.DeleteFunc(all, func(node *v1.Node) bool { return !selects(options, node) })
	var names []string
	for _, node := range selected {
		names = append(names, node.Name)
	}
	reports := n.gatherForList(ctx, names)
	list := &v1beta1.NodeMetricsList{}
	for _, node := range selected {
		if report, answered := reports.Answered[node.Name]; answered {
			list.Items = append(list.Items, nodeMetrics(node, report))
		}
	}
	return list, nil
}

func nodeMetrics(node *v1.Node, report usage.Report) v1beta1.NodeMetrics {
	return v1beta1.NodeMetrics{ObjectMeta: metaOf(node), Timestamp: metav1.NewTime(report.Time), Window: duration(report.Window), Usage: report.Node.Resources()}
}
