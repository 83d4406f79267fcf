package registry

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/catalog"
)

// CreateIfMissing is for the objects that the server itself needs, also before it answers.
// It is the one write that passes no admission, whose plugins may need those objects or the API.
func (r *Registry) CreateIfMissing(ctx context.Context, object catalog.Object) error {
	store := r.storeOf(object)
	// A full store would refuse the create before it finds the name taken.
	if _, err := cached[runtime.Object](ctx, store, object.GetNamespace(), object.GetName()); err == nil {
		return nil
	}
	store.resource.Default(object)
	_, err := store.Create(request.WithNamespace(ctx, object.GetNamespace()), object, nil, &metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating %s %s: %w", store.resource.Kind, object.GetName(), err)
	}
	return nil
}

// CreateOrRepair is CreateIfMissing for an object that a release may add to. repair returns nil for one that is to stay as it is.
func (r *Registry) CreateOrRepair(ctx context.Context, object catalog.Object, repair func(stored catalog.Object) catalog.Object) error {
	store := r.storeOf(object)
	stored, err := cached[catalog.Object](ctx, store, object.GetNamespace(), object.GetName())
	if err != nil {
		return r.CreateIfMissing(ctx, object)
	}
	repaired := repair(stored)
	if repaired == nil {
		return nil
	}
	ctx = request.WithNamespace(ctx, object.GetNamespace())
	_, _, err = store.Update(ctx, object.GetName(), rest.DefaultUpdatedObjectInfo(repaired), nil, nil, false, &metav1.UpdateOptions{})
	// Another server that starts does the same.
	if err != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("repairing %s %s: %w", store.resource.Kind, object.GetName(), err)
	}
	return nil
}
