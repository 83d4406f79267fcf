package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"berth/internal/api/stall"
	"berth/internal/backoff"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// maxWritesAtOnce is for each stage of a plan. etcd commits writes that come together in one flush.
const maxWritesAtOnce = 32

// env implements reconcile.Env for one controller.
type env struct {
	*Manager
	recorder Recorder
}

// Send implements reconcile.Env.
func (e env) Send(ctx context.Context, write reconcile.Write) (cache.Object, error) {
	kind := e.State.KindOf(write.Object)
	if kind.Removed() {
		return nil, apierrors.NewNotFound(kind.Resource().GroupResource(), write.Object.GetName())
	}
	if write.Verb == reconcile.ConfirmReleased {
		return nil, e.confirmReleased(ctx, write.Object)
	}
	limit := e.writes
	if write.Verb == reconcile.Create {
		limit = e.creates
	}
	if err := limit.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("waiting to write: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, stall.Timeout)
	defer cancel()
	timeout := time.AfterFunc(reconcile.RequestTimeout, cancel)
	// A write that waits for a webhook gets more time, and holds up no other.
	ctx, release := stall.Notify(ctx, func() {
		timeout.Stop()
		limit.Release(1)
	})
	defer release()
	stored, err := e.send(ctx, kind.Resource(), write)
	object, _ := stored.(cache.Object)
	return object, err
}

func (e env) send(ctx context.Context, resource cache.Resource, write reconcile.Write) (runtime.Object, error) {
	client := e.config.Client
	key := cache.KeyOf(write.Object)
	// The client takes its object over, and the write may be sent again.
	copied := func() cache.Object { return write.Object.DeepCopyObject().(cache.Object) }
	switch write.Verb {
	case reconcile.Create:
		return client.Create(ctx, resource, copied())
	case reconcile.Update:
		return client.Update(ctx, resource, copied())
	case reconcile.UpdateStatus:
		return client.UpdateStatus(ctx, resource, copied())
	case reconcile.SetOwnership:
		return nil, client.SetOwnership(ctx, resource, write.Object)
	case reconcile.SetReplicas:
		return nil, e.config.Scales.SetReplicas(ctx, resource, write.Object, write.Replicas)
	case reconcile.Delete:
		return nil, client.Delete(ctx, resource, key, deleteOptions(write))
	case reconcile.Bind:
		return nil, client.Bind(ctx, &v1.Binding{
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: write.Object.GetUID()},
			Target:     v1.ObjectReference{Kind: "Node", Name: write.Object.(*v1.Pod).Spec.NodeName},
		})
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is not a write", write.Verb))
}

// Read implements reconcile.Env.
func (e env) Read(ctx context.Context, like cache.Object) (cache.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcile.RequestTimeout)
	defer cancel()
	stored, err := e.config.Client.Get(ctx, e.State.KindOf(like).Resource(), cache.KeyOf(like))
	if isMissing(err, like.GetName()) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return stored.(cache.Object), nil
}

// isMissing tells a missing object from a missing route, which is also a 404 but says nothing about the object.
func isMissing(err error, name string) bool {
	var answer apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &answer) {
		return false
	}
	details := answer.Status().Details
	return details != nil && details.Name == name
}

func deleteOptions(write reconcile.Write) *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(write.Object.GetUID())}}
	if write.Deletion.Force {
		options.GracePeriodSeconds = new(int64(0))
	}
	if write.Deletion.IfUnchanged {
		options.Preconditions.ResourceVersion = new(write.Object.GetResourceVersion())
	}
	// Without a policy, the API would orphan the pods of a Job or a ReplicationController.
	switch {
	case write.Deletion.Foreground:
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	case !slices.Contains(write.Object.GetFinalizers(), metav1.FinalizerOrphanDependents) && !slices.Contains(write.Object.GetFinalizers(), metav1.FinalizerDeleteDependents):
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	}
	return options
}

// Await implements reconcile.Env.
func (env) Await(ctx context.Context, kind cache.Kind, holds func() bool) error {
	return kind.Await(ctx, holds)
}

// Pause implements reconcile.Env.
func (env) Pause(ctx context.Context, delay time.Duration) error { return backoff.Wait(ctx, delay) }

// Each implements reconcile.Env.
func (env) Each(count int, work func(int)) {
	var group errgroup.Group
	group.SetLimit(maxWritesAtOnce)
	for i := range count {
		group.Go(func() error {
			work(i)
			return nil
		})
	}
	_ = group.Wait()
}
