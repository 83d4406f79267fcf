package metricsapi

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"berth/internal/controller/workload"
	"berth/internal/usage"
)

type pods struct{ API }

func (pods) New() runtime.Object     { return &v1beta1.PodMetrics{} }
func (pods) NewList() runtime.Object { return &v1beta1.PodMetricsList{} }
func (pods) Destroy()                {}
func (pods) NamespaceScoped() bool   { return true }
func (pods) GetSingularName() string { return "" }

func mayRun(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !workload.Finished(pod) }

func (p pods) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	pod, err := p.Cluster.Pod(ctx, request.NamespaceValue(ctx), name)
	if err != nil {
		return nil, err
	}
	var reports usage.Reports
	if mayRun(pod) {
		reports, err = p.gatherOne(ctx, pod.Spec.NodeName)
		if err != nil {
			return nil, err
		}
	}
	metrics, found := podMetrics(pod, reports)
	if !found {
		return nil, apierrors.NewNotFound(v1beta1.Resource("podmetrics"), name)
	}
	return &metrics, nil
}

func (p pods) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	all, err := p.Cluster.CachedPods(ctx, request.NamespaceValue(ctx))
	if err != nil {
		return nil, err
	}
	selected := slices.DeleteFunc(all, func(pod *v1.Pod) bool { return !mayRun(pod) || !selects(options, pod) })
	names := sets.New[string]()
	for _, pod := range selected {
		names.Insert(pod.Spec.NodeName)
	}
	reports := p.gatherForList(ctx, names.UnsortedList())
	list := &v1beta1.PodMetricsList{}
	for _, pod := range selected {
		if metrics, found := podMetrics(pod, reports); found {
			list.Items = append(list.Items, metrics)
		}
	}
	return list, nil
}

func podMetrics(pod *v1.Pod, reports usage.Reports) (_ v1beta1.PodMetrics, found bool) {
	measured, at, found := reports.Of(pod)
	metrics := v1beta1.PodMetrics{ObjectMeta: metaOf(pod), Timestamp: metav1.NewTime(at), Window: duration(measured.Window)}
	for _, name := range slices.Sorted(maps.Keys(measured.Containers)) {
		metrics.Containers = append(metrics.Containers, v1beta1.ContainerMetrics{Name: name, Usage: measured.Containers[name].Resources()})
	}
	return metrics, found
}
