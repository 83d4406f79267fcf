package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"berth/controlplane/internal/storage/etcd"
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
func (r *Registry) requireOpenNamespace(ctx context.Context, resource *catalog.Resource, name string, dryRun bool) error {
	namespace, err := cached[*v1.Namespace](ctx, r.builtin(v1.Resource("namespaces")), "", request.NamespaceValue(ctx))
	// The cache is good enough only where the guard will check its revision.
	if err != nil || namespace.DeletionTimestamp != nil || dryRun || etcd.GuardOf(ctx).Repeated {
		namespace, err = get[*v1.Namespace](ctx, r.builtin(v1.Resource("namespaces")), "", request.NamespaceValue(ctx))
	}
	if err != nil {
		return err
	}
	if namespace.DeletionTimestamp != nil {
		refusal := apierrors.NewForbidden(resource.GroupResource(), name,
			fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace.Name))
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type:    v1.NamespaceTerminatingCause,
			Field:   "metadata.namespace",
			Message: fmt.Sprintf("namespace %s is being terminated", namespace.Name),
		}}
		return refusal
	}
	revision, err := strconv.ParseInt(namespace.ResourceVersion, 10, 64)
	etcd.GuardOf(ctx).Unchanged(keyPrefix+"/namespaces/"+namespace.Name, revision)
	if err != nil {
		return fmt.Errorf("reading the resource version of namespace %s: %w", namespace.Name, err)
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
//
//nolint:wrapcheck // The library reads the error by its type.
func (n namespaces) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if slices.Contains(systemNamespaces(), name) {
		return nil, false, apierrors.NewForbidden(v1.Resource("namespaces"), name, errors.New("this namespace may not be deleted"))
	}
	key, err := n.store.KeyFunc(ctx, name)
	if err != nil {
		return nil, false, err
	}
	marked := &v1.Namespace{}
	err = n.store.Storage.GuaranteedUpdate(ctx, key, marked, false, (*storage.Preconditions)(options.Preconditions), storage.SimpleUpdate(func(object runtime.Object) (runtime.Object, error) {
		namespace := object.(*v1.Namespace)
		if err := admit(ctx, namespace.DeepCopy()); err != nil {
			return nil, err
		}
		if namespace.DeletionTimestamp == nil {
			namespace.DeletionTimestamp = new(metav1.Now())
			namespace.Status.Phase = v1.NamespaceTerminating
		}
		namespace.Finalizers = withPropagation(namespace.Finalizers, options.PropagationPolicy)
		return namespace, nil
	}), dryrun.IsDryRun(options.DryRun), nil)
	if err != nil {
		return nil, false, storageerrors.InterpretUpdateError(err, v1.Resource("namespaces"), name)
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
