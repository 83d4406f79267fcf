package namespaces

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"berth/internal/api/catalog"
	"berth/internal/api/refusal"
)

const deletesAtOnce = 8

// errNamespaceChanged means that the namespace has changed meanwhile, as when another server sweeps it too.
var errNamespaceChanged = errors.New("the namespace has changed")

// AggregatedContent returns the resources of extension API servers that a namespace must be emptied of. With an error, they are not all.
type AggregatedContent func(ctx context.Context, namespace string) ([]schema.GroupVersionResource, error)

type sweeper struct {
	namespaces corev1.NamespaceInterface
	content    metadata.Interface
	catalog    *catalog.Catalog
	// syncCatalog has it catch up with what other servers know.
	syncCatalog func(context.Context) error
	aggregated  AggregatedContent
}

// sweep deletes a namespace's content. If some has to be waited for, it says so in the status, waits, and starts over.
func (s sweeper) sweep(ctx context.Context, name string) error {
	for {
		namespace, err := s.namespaces.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the namespace: %w", err)
		}
		if namespace.DeletionTimestamp == nil || !slices.Contains(namespace.Spec.Finalizers, v1.FinalizerKubernetes) {
			return nil
		}
		if err := s.advance(ctx, namespace); err != nil && !errors.Is(err, errNamespaceChanged) {
			return err
		}
	}
}

func (s sweeper) advance(ctx context.Context, namespace *v1.Namespace) error {
	resource, left, err := s.deleteContent(ctx, namespace)
	if err != nil && !errors.Is(err, errNamespaceChanged) {
		// The delete's error is the one that matters.
		_ = s.report(ctx, namespace, v1.NamespaceCondition{Type: v1.NamespaceDeletionContentFailure, Status: v1.ConditionTrue, Reason: "ContentDeletionFailed", Message: err.Error()})
	}
	if err != nil {
		return err
	}
	if left == nil {
		namespace.Spec.Finalizers = slices.DeleteFunc(namespace.Spec.Finalizers, func(f v1.FinalizerName) bool { return f == v1.FinalizerKubernetes })
		_, err = s.namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
		return orNamespaceChanged(err)
	}
	remaining := fmt.Sprintf("waiting for %d %s to go, such as %s", len(left.Items), resource.Resource, left.Items[0].Name)
	err = s.report(ctx, namespace,
		v1.NamespaceCondition{Type: v1.NamespaceContentRemaining, Status: v1.ConditionTrue, Reason: "SomeResourcesRemain", Message: remaining},
		v1.NamespaceCondition{Type: v1.NamespaceDeletionContentFailure, Status: v1.ConditionFalse, Reason: "ContentDeleted", Message: "no delete has failed"})
	if err != nil {
		return err
	}
	return s.awaitDeletions(ctx, s.content.Resource(resource).Namespace(namespace.Name), left)
}

func (s sweeper) report(ctx context.Context, namespace *v1.Namespace, conditions ...v1.NamespaceCondition) error {
	for i := range conditions {
		conditions[i].LastTransitionTime = *namespace.DeletionTimestamp
	}
	namespace.Status.Conditions = conditions
	_, err := s.namespaces.UpdateStatus(ctx, namespace, metav1.UpdateOptions{})
	return orNamespaceChanged(err)
}

func orNamespaceChanged(err error) error {
	if refusal.IsStale(err) {
		return errNamespaceChanged
	}
	return err
}

// deleteContent returns the objects of one resource that are still there, or nil.
// It reads the catalogue after the namespace began to terminate, so a resource that is added later has nothing in it.
func (s sweeper) deleteContent(ctx context.Context, namespace *v1.Namespace) (waitFor schema.GroupVersionResource, left *metav1.PartialObjectMetadataList, err error) {
	if err := s.syncCatalog(ctx); err != nil {
		return waitFor, nil, err
	}
	var first, rest []schema.GroupVersionResource
	for _, resource := range s.catalog.Snapshot().Resources() {
		switch {
		case !resource.Namespaced || resource.Deleted:
		case resource.DeletedFirst:
			first = append(first, resource.GroupVersionResource)
		default:
			rest = append(rest, resource.GroupVersionResource)
		}
	}
	// An extension API server that is away keeps only the namespace itself from going.
	aggregated, incomplete := s.aggregated(ctx, namespace.Name)
	for _, resources := range [][]schema.GroupVersionResource{first, append(rest, aggregated...)} {
		for _, resource := range resources {
			remaining, err := s.deleteAll(ctx, resource, namespace)
			if err != nil {
				return waitFor, nil, fmt.Errorf("emptying it of %s: %w", resource.GroupResource(), err)
			}
			if remaining != nil {
				waitFor = resource
				left = remaining
			}
		}
		if left != nil {
			return waitFor, left, nil
		}
	}
	return waitFor, nil, incomplete
}

// deleteAll does not delete the collection. Another server may finish first, and a new namespace take the name.
// So it lists, confirms that the list was this namespace's, and deletes by UID.
func (s sweeper) deleteAll(ctx context.Context, resource schema.GroupVersionResource, namespace *v1.Namespace) (*metav1.PartialObjectMetadataList, error) {
	objects := s.content.Resource(resource).Namespace(namespace.Name)
	listed, err := objects.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing them: %w", err)
	}
	if len(listed.Items) == 0 {
		return nil, nil
	}
	current, err := s.namespaces.Get(ctx, namespace.Name, metav1.GetOptions{})
	if err != nil {
		return nil, orNamespaceChanged(err)
	}
	if current.UID != namespace.UID {
		return nil, errNamespaceChanged
	}
	if err := deleteEach(ctx, objects, listed.Items); err != nil {
		return nil, err
	}
	left, err := objects.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing those that are left: %w", err)
	}
	if len(left.Items) == 0 {
		return nil, nil
	}
	return left, nil
}

func deleteEach(ctx context.Context, objects metadata.ResourceInterface, listed []metav1.PartialObjectMetadata) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(deletesAtOnce)
	for _, object := range listed {
		deletes.Go(func() error {
			options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &object.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground)}
			if err := objects.Delete(ctx, object.Name, options); err != nil && !refusal.IsStale(err) {
				return fmt.Errorf("deleting %s: %w", object.Name, err)
			}
			return nil
		})
	}
	return deletes.Wait()
}

// awaitDeletions returns when as many objects are gone as were listed, or the watch ends. The caller looks again either way.
func (s sweeper) awaitDeletions(ctx context.Context, objects metadata.ResourceInterface, listed *metav1.PartialObjectMetadataList) error {
	watcher, err := objects.Watch(ctx, metav1.ListOptions{ResourceVersion: listed.ResourceVersion})
	if err != nil {
		return fmt.Errorf("watching the objects that are left: %w", err)
	}
	defer watcher.Stop()
	left := len(listed.Items)
	for event := range watcher.ResultChan() {
		switch event.Type {
		case watch.Error:
			return apierrors.FromObject(event.Object)
		case watch.Added:
			// Only a new namespace of the same name takes new objects.
			return nil
		case watch.Deleted:
			left--
			if left == 0 {
				return nil
			}
		}
	}
	return nil
}
