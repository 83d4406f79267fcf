package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"berth/internal/api/catalog"
)

// ErrManagedFields means that an update may change the owners of the object's fields, which only a request works out.
var ErrManagedFields = errors.New("the object has managed fields")

// Direct is the stores of the built-in resources, for this process's controllers. Its writes pass the same defaults,
// admission, validation and preconditions as a request, with no encoding, authorization or tracking of managed fields.
// Each write takes its object over.
type Direct struct {
	registry *Registry
	chain    admission.MutationInterface
	// user is whom admission sees: the same as for the controllers' requests.
	user user.Info
}

// Direct returns that way in. It takes the chain that the library applies to requests.
func (r *Registry) Direct(chain admission.MutationInterface) Direct {
	return Direct{registry: r, chain: chain, user: &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.AllAuthenticated, user.SystemPrivilegedGroup}}}
}

// List returns the newest objects of all namespaces. They are the cache's own, and must not be changed.
func (d Direct) List(ctx context.Context, resource schema.GroupResource) (runtime.Object, error) {
	list, err := d.registry.builtin(resource).List(request.WithNamespace(ctx, metav1.NamespaceAll), &internalversion.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", resource, err)
	}
	return list, nil
}

// Watch goes on from a version. An event's object may be a runtime.CacheableObject.
func (d Direct) Watch(ctx context.Context, resource schema.GroupResource, version string) (watch.Interface, error) {
	options := &internalversion.ListOptions{Watch: true, ResourceVersion: version, AllowWatchBookmarks: true}
	stream, err := d.registry.builtin(resource).Watch(request.WithNamespace(ctx, metav1.NamespaceAll), options)
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", resource, err)
	}
	return stream, nil
}

// Get reads an object from etcd.
func (d Direct) Get(ctx context.Context, resource schema.GroupResource, key types.NamespacedName) (runtime.Object, error) {
	return get[runtime.Object](ctx, d.registry.builtin(resource), key.Namespace, key.Name)
}

// Create returns the stored object.
func (d Direct) Create(ctx context.Context, resource schema.GroupResource, object catalog.Object) (runtime.Object, error) {
	w := d.newWrite(resource, keyOf(object))
	ctx = request.WithNamespace(ctx, object.GetNamespace())
	options := &metav1.CreateOptions{}
	w.store.resource.Default(object)
	rest.WipeObjectMetaSystemFields(object)
	wantedLabels := maps.Clone(object.GetLabels())
	validate, err := w.admitCreate(ctx, object, options)
	if err != nil {
		return nil, err
	}
	if err := d.registry.requireStillSelected(ctx, resource, object, wantedLabels); err != nil {
		return nil, err
	}
	return w.store.Create(ctx, object, validate, options)
}

// Update fails with ErrManagedFields if the stored object has some.
func (d Direct) Update(ctx context.Context, resource schema.GroupResource, object catalog.Object) (runtime.Object, error) {
	w := d.newWrite(resource, keyOf(object))
	return w.update(ctx, w.store, object, func(_ context.Context, next, old runtime.Object) (runtime.Object, error) {
		if len(old.(catalog.Object).GetManagedFields()) > 0 {
			return nil, ErrManagedFields
		}
		return next, nil
	})
}

// UpdateStatus leaves the managed fields as they are.
func (d Direct) UpdateStatus(ctx context.Context, resource schema.GroupResource, object catalog.Object) (runtime.Object, error) {
	w := d.newWrite(resource, keyOf(object))
	w.subresource = "status"
	return w.update(ctx, w.store.subresources["status"].(rest.Updater), object, func(_ context.Context, next, old runtime.Object) (runtime.Object, error) {
		next.(catalog.Object).SetManagedFields(old.(catalog.Object).GetManagedFields())
		return next, nil
	})
}

// Bind assigns a pod to a node.
func (d Direct) Bind(ctx context.Context, to *v1.Binding) error {
	w := d.newWrite(v1.Resource("pods"), keyOf(to))
	w.subresource = "binding"
	w.kind = v1.SchemeGroupVersion.WithKind("Binding")
	ctx = request.WithNamespace(ctx, to.Namespace)
	options := &metav1.CreateOptions{}
	validate, err := w.admitCreate(ctx, to, options)
	if err != nil {
		return err
	}
	_, err = binding{w.store}.Create(ctx, to.Name, to, validate, options)
	return err
}

// Delete is graceful where a request's is.
func (d Direct) Delete(ctx context.Context, resource schema.GroupResource, key types.NamespacedName, options *metav1.DeleteOptions) error {
	w := d.newWrite(resource, key)
	admit := rest.AdmissionToValidateObjectDeleteFunc(w.chain, w.attributes(admission.Delete, nil, nil, options), w.store.objects)
	_, _, err := w.store.served.(rest.GracefulDeleter).Delete(request.WithNamespace(ctx, key.Namespace), key.Name, admit, options)
	return err //nolint:wrapcheck // Events quote the API's answer.
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// directWrite calls admission at the points where the library's handlers do.
type directWrite struct {
	chain       admission.MutationInterface
	user        user.Info
	store       *store
	kind        schema.GroupVersionKind
	key         types.NamespacedName
	subresource string
}

func (d Direct) newWrite(resource schema.GroupResource, key types.NamespacedName) directWrite {
	s := d.registry.builtin(resource)
	return directWrite{chain: d.chain, user: d.user, store: s, kind: s.resource.GroupVersion().WithKind(s.resource.Kind), key: key}
}

func (w directWrite) attributes(operation admission.Operation, object, old, options runtime.Object) admission.Attributes {
	const dryRun = false
	return admission.NewAttributesRecord(object, old, w.kind, w.key.Namespace, w.key.Name,
		w.store.resource.GroupVersionResource, w.subresource, operation, options, dryRun, w.user)
}

// admitCreate runs the mutating plugins, and returns the validating ones for the store to run.
func (w directWrite) admitCreate(ctx context.Context, object runtime.Object, options *metav1.CreateOptions) (rest.ValidateObjectFunc, error) {
	attributes := w.attributes(admission.Create, object, nil, options)
	if err := w.chain.Admit(ctx, attributes, w.store.objects); err != nil {
		return nil, err //nolint:wrapcheck // Events quote the API's answer.
	}
	return rest.AdmissionToValidateObjectFunc(w.chain, attributes, w.store.objects), nil
}

//nolint:wrapcheck // Events quote the API's answer.
func (w directWrite) update(ctx context.Context, updater rest.Updater, object catalog.Object, managedFields rest.TransformFunc) (runtime.Object, error) {
	options := &metav1.UpdateOptions{}
	w.store.resource.Default(object)
	mutate := func(ctx context.Context, next, old runtime.Object) (runtime.Object, error) {
		// The store passes an empty object for one that is missing, and goes on to refuse the write.
		if old.(catalog.Object).GetUID() == "" {
			return next, nil
		}
		return next, w.chain.Admit(ctx, w.attributes(admission.Update, next, old, options), w.store.objects)
	}
	// The UID is a precondition, so this never creates.
	refuseCreate := func(context.Context, runtime.Object) error {
		return apierrors.NewNotFound(w.store.resource.GroupResource(), w.key.Name)
	}
	validate := rest.AdmissionToValidateObjectUpdateFunc(w.chain, w.attributes(admission.Update, nil, nil, options), w.store.objects)
	change := rest.DefaultUpdatedObjectInfo(object, managedFields, mutate)
	stored, _, err := updater.Update(request.WithNamespace(ctx, w.key.Namespace), w.key.Name, change, refuseCreate, validate, false, options)
	return stored, err
}
