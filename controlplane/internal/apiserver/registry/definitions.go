package registry

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

func definitionsResource() schema.GroupResource {
	return apiextensionsv1.Resource("customresourcedefinitions")
}

func extendDefinitions(s *store) { s.served = definitions{s} }

// definitions serves CustomResourceDefinitions, each of which stays until its objects have gone.
type definitions struct{ *store }

// Delete adds the finalizer that the deletion of the objects removes.
func (d definitions) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	marked, err := markDeleted(ctx, d.store, name, admit, options, func(definition *apiextensionsv1.CustomResourceDefinition) {
		if !apihelpers.CRDHasFinalizer(definition, apiextensionsv1.CustomResourceCleanupFinalizer) {
			definition.Finalizers = append(definition.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
		}
		apihelpers.SetCRDCondition(definition, apiextensionsv1.CustomResourceDefinitionCondition{
			Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue, Reason: "InstanceDeletionPending", Message: "its objects are deleted first",
		})
	})
	if err != nil {
		return nil, false, err
	}
	if len(marked.Finalizers) > 0 {
		return marked, false, nil
	}
	// The last finalizer was that of another propagation policy.
	return d.store.Delete(ctx, name, admit, &metav1.DeleteOptions{DryRun: options.DryRun, Preconditions: &metav1.Preconditions{UID: &marked.UID}})
}

// DeleteCollection goes through Delete. The library's would leave the objects in the store, for a later definition to find.
func (d definitions) DeleteCollection(ctx context.Context, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions, selection *internalversion.ListOptions) (runtime.Object, error) {
	list, err := d.List(ctx, selection)
	if err != nil {
		return nil, err //nolint:wrapcheck // The library reads the error by its type.
	}
	for _, definition := range list.(*apiextensionsv1.CustomResourceDefinitionList).Items {
		if _, _, err := d.Delete(ctx, definition.Name, admit, options); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return list, nil
}

// requireOpenDefinition is requireOpenNamespace for the definition of a custom resource.
func (r *Registry) requireOpenDefinition(ctx context.Context, resource schema.GroupResource, name string, dryRun bool) error {
	definition, err := guardedGet[*apiextensionsv1.CustomResourceDefinition](ctx, r.builtin(definitionsResource()), resource.String(), dryRun)
	if err != nil {
		return err
	}
	if definition.DeletionTimestamp != nil {
		return apierrors.NewForbidden(resource, name, errors.New("its CustomResourceDefinition is being deleted"))
	}
	return nil
}

// DefinitionRevision is that of the last write to a CustomResourceDefinition, or 0 if there is none of that name.
func (r *Registry) DefinitionRevision(ctx context.Context, name string) (uint64, error) {
	stored, err := r.config.Etcd.KV.Get(ctx, path.Join(keyPrefix, r.builtin(definitionsResource()).resource.StoragePath())+"/"+name, clientv3.WithKeysOnly())
	if err != nil {
		return 0, fmt.Errorf("reading the revision of CustomResourceDefinition %s: %w", name, err)
	}
	if len(stored.Kvs) == 0 {
		return 0, nil
	}
	return uint64(stored.Kvs[0].ModRevision), nil
}

// CachedDefinitions waits until the cache has reached a revision. Its objects must not be changed.
func (r *Registry) CachedDefinitions(ctx context.Context, revision uint64) (*apiextensionsv1.CustomResourceDefinitionList, error) {
	return r.listDefinitions(ctx, strconv.FormatUint(revision, 10))
}

// CurrentDefinitions shows every write that a server has answered.
func (r *Registry) CurrentDefinitions(ctx context.Context) (*apiextensionsv1.CustomResourceDefinitionList, error) {
	// With no other server, each such write has waited for this cache.
	if r.config.Etcd.Embedded {
		return r.CachedDefinitions(ctx, 0)
	}
	return r.listDefinitions(ctx, "")
}

func (r *Registry) listDefinitions(ctx context.Context, version string) (*apiextensionsv1.CustomResourceDefinitionList, error) {
	list, err := r.builtin(definitionsResource()).List(request.WithNamespace(ctx, metav1.NamespaceAll), &internalversion.ListOptions{ResourceVersion: version})
	if err != nil {
		return nil, fmt.Errorf("listing the CustomResourceDefinitions: %w", err)
	}
	return list.(*apiextensionsv1.CustomResourceDefinitionList), nil
}
