// Package metricsapi serves metrics.k8s.io. It stores nothing: each request asks the nodes that it concerns.
package metricsapi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"berth/internal/usage"
)

// Cluster finds what can be measured. The objects must not be changed.
type Cluster interface {
	Pod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	Node(ctx context.Context, name string) (*v1.Node, error)
	// CachedPods has those of a namespace, or with "" of all.
	CachedPods(ctx context.Context, namespace string) ([]*v1.Pod, error)
	CachedNodes(ctx context.Context) ([]*v1.Node, error)
}

// API is the group's one version.
type API struct {
	Cluster Cluster
	Source  usage.Source
}

// Resources returns them by their path.
func (a API) Resources() map[string]rest.Storage {
	return map[string]rest.Storage{"nodes": nodes{a}, "pods": pods{a}}
}

// gatherForList warns of the nodes that the list will lack.
func (a API) gatherForList(ctx context.Context, names []string) usage.Reports {
	const maxWarnings = 5
	reports := a.Source.Gather(ctx, names)
	failed := slices.Sorted(maps.Keys(reports.Failed))
	for _, node := range failed[:min(len(failed), maxWarnings)] {
		warning.AddWarning(ctx, "", describeFailure(node, reports.Failed[node]))
	}
	if more := len(failed) - maxWarnings; more > 0 {
		warning.AddWarning(ctx, "", fmt.Sprintf("%d more nodes have no metrics", more))
	}
	return reports
}

func (a API) gatherOne(ctx context.Context, node string) (usage.Reports, error) {
	reports := a.Source.Gather(ctx, []string{node})
	if err := reports.Failed[node]; err != nil {
		return reports, apierrors.NewServiceUnavailable(describeFailure(node, err))
	}
	return reports, nil
}

func describeFailure(node string, err error) string {
	return fmt.Sprintf("node %s has no metrics: %v", node, err)
}

func selects(options *internalversion.ListOptions, object metav1.Object) bool {
	names := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	return (options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(object.GetLabels()))) &&
		(options.FieldSelector == nil || options.FieldSelector.Matches(names))
}

func metaOf(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels(), CreationTimestamp: metav1.Now()}
}

func duration(window time.Duration) metav1.Duration {
	return metav1.Duration{Duration: window.Round(time.Millisecond)}
}
