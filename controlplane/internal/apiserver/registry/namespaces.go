package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/catalog"
)

func systemNamespaces() []string {
	return []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, v1.NamespaceNodeLease}
}

func (r *Registry) createSystemNamespaces(ctx context.Context) error {
	for _, name := range systemNamespaces() {
		if err := r.CreateIfMissing(ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return err
		}
	}
	return nil
}

// requireOpenNamespace refuses a create in a namespace that is missing or terminating. The guard makes
// that hold at the moment of the write, so nothing can slip in behind the sweep that empties a namespace.
func (r *Registry) requireOpenNamespace(ctx context.Context, resource schema.GroupResource, name string, dryRun bool) error {
	namespace, err := guardedGet[*v1.Namespace](ctx, r.builtin(v1.Resource("namespaces")), request.NamespaceValue(ctx), dryRun)
	if err != nil {
		return err
	}
	if namespace.DeletionTimestamp != nil {
		refusal := apierrors.NewForbidden(resource, name,
			fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace.Name))
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type:    v1.NamespaceTerminatingCause,
			Field:   "metadata.namespace",
			Message: fmt.Sprintf("namespace %s is being terminated", namespace.Name),
		}}
		return refusal
	}
	return nil
}

// namespaces has a delete of its own, and none for collections, which would bypass it.
type namespaces struct {
	namespaceVerbs
	store *store
}

type namespaceVerbs interface {
	rest.Storage
	rest.Scoper
	rest.Lister
	rest.Getter
	rest.Watcher
	rest.CreaterUpdater
	rest.ShortNamesProvider
	rest.SingularNameProvider
	rest.ResetFieldsStrategy
	rest.MayReturnFullObjectDeleter
}

// Delete marks a namespace as terminating. It goes when its finalizers are removed.
func (n namespaces) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if slices.Contains(systemNamespaces(), name) {
		return nil, false, apierrors.NewForbidden(v1.Resource("namespaces"), name, errors.New("this namespace may not be deleted"))
	}
	marked, err := markDeleted(ctx, n.store, name, admit, options, func(namespace *v1.Namespace) { namespace.Status.Phase = v1.NamespaceTerminating })
	if err != nil {
		return nil, false, err
	}
	if len(marked.Spec.Finalizers) > 0 {
		return marked, false, nil
	}
	return n.store.Delete(ctx, name, admit, &metav1.DeleteOptions{DryRun: options.DryRun, Preconditions: &metav1.Preconditions{UID: &marked.UID}})
}

func isFinalized(_ context.Context, _ string, namespace, _ runtime.Object) bool {
	return len(namespace.(*v1.Namespace).Spec.Finalizers) == 0
}

// newFinalize returns the subresource that writes spec.finalizers.
func newFinalize(store *store) partialWriter {
	keepStatus := func(namespace, old catalog.Object) { namespace.(*v1.Namespace).Status = old.(*v1.Namespace).Status }
	return newPartialWriter(store, catalog.Status{Prepare: keepStatus, Validate: store.resource.ValidateUpdate}, "status")
}
