package registry

import (
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/catalog"
)

// requireStillSelected refuses a controller's new object from which admission has taken a label that its owner selects by.
// The owner would let it go and make another, without end.
func (r *Registry) requireStillSelected(ctx context.Context, resource schema.GroupResource, object catalog.Object, wanted map[string]string) error {
	reference := metav1.GetControllerOfNoCopy(object)
	if reference == nil || maps.Equal(wanted, object.GetLabels()) {
		return nil
	}
	for _, owners := range r.byResource {
		if owners.resource.GroupKind() != schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind() {
			continue
		}
		owner, err := cached[runtime.Object](ctx, owners, object.GetNamespace(), reference.Name)
		// An owner that has gone makes no more.
		if err != nil {
			return nil
		}
		selector, err := metav1.LabelSelectorAsSelector(selectorOf(owner))
		if err == nil && selector.Matches(labels.Set(wanted)) && !selector.Matches(labels.Set(object.GetLabels())) {
			return apierrors.NewForbidden(resource, object.GetName(),
				fmt.Errorf("after the mutating webhooks its labels no longer match %s, the selector of its %s; have the webhook add to the labels, and not replace them", selector, reference.Kind))
		}
	}
	return nil
}

// selectorOf returns nil for a kind that has none.
func selectorOf(owner runtime.Object) *metav1.LabelSelector {
	switch owner := owner.(type) {
	case *v1.ReplicationController:
		return &metav1.LabelSelector{MatchLabels: owner.Spec.Selector}
	case *appsv1.ReplicaSet:
		return owner.Spec.Selector
	case *appsv1.Deployment:
		return owner.Spec.Selector
	case *appsv1.StatefulSet:
		return owner.Spec.Selector
	case *appsv1.DaemonSet:
		return owner.Spec.Selector
	case *batchv1.Job:
		return owner.Spec.Selector
	}
	return nil
}
