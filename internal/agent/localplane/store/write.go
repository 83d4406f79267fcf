package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/allocator"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// Create implements manager.Client.
func (s *Store) Create(_ context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.State.KindOf(object).Lookup(cache.KeyOf(object)) != nil {
		return nil, apierrors.NewAlreadyExists(resource.GroupResource(), object.GetName())
	}
	rules := s.Rules(object)
	object.SetUID(uuid.NewUUID())
	object.SetCreationTimestamp(metav1.Now())
	rules.Default(object)
	if err := s.Admit(object); err != nil {
		return nil, apierrors.NewForbidden(resource.GroupResource(), object.GetName(), err)
	}
	rules.PrepareCreate(object)
	if err := s.accept(object, rules.Validate(object)); err != nil {
		return nil, err
	}
	return s.commit(object, nil)
}

// accept gives a valid Service its address and ports.
func (s *Store) accept(object cache.Object, errs field.ErrorList) error {
	if service, isService := object.(*v1.Service); isService && len(errs) == 0 {
		errs = allocator.Service(service, s.Ranges, s.State.Services.All())
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(s.Rules(object).GroupKind(), object.GetName(), errs)
	}
	return nil
}

// current returns a copy of the stored object, if it has the UID and the version. One that is "" is not checked.
func (s *Store) current(resource cache.Resource, key cache.Key, uid types.UID, version string) (cache.Object, error) {
	old, err := s.lookup(resource, key)
	if err == nil && (cmp.Or(uid, old.GetUID()) != old.GetUID() || cmp.Or(version, old.GetResourceVersion()) != old.GetResourceVersion()) {
		return nil, apierrors.NewConflict(resource.GroupResource(), key.Name, errors.New("the object has changed"))
	}
	return old, err
}

// update writes an object once prepare has completed and validated it.
func (s *Store) update(resource cache.Resource, object cache.Object, prepare func(old cache.Object) error) (cache.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, err := s.current(resource, cache.KeyOf(object), object.GetUID(), object.GetResourceVersion())
	if err != nil {
		return nil, err
	}
	object.SetUID(old.GetUID())
	object.SetResourceVersion(old.GetResourceVersion())
	object.SetGeneration(old.GetGeneration())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	object.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	s.Rules(object).Default(object)
	if err := prepare(old); err != nil {
		return nil, err
	}
	return s.commitOrRemove(object, old)
}

func (s *Store) commitOrRemove(object, old cache.Object) (cache.Object, error) {
	if object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0 {
		s.remove(object)
		return object, nil
	}
	return s.commit(object, old)
}

// Update implements manager.Client.
func (s *Store) Update(_ context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	rules := s.Rules(object)
	return s.update(resource, object, func(old cache.Object) error {
		rules.PrepareUpdate(object, old)
		return s.accept(object, rules.ValidateUpdate(object, old))
	})
}

// UpdateStatus implements manager.Client.
func (s *Store) UpdateStatus(_ context.Context, resource cache.Resource, object cache.Object) (runtime.Object, error) {
	rules := s.Rules(object)
	return s.update(resource, object, func(old cache.Object) error {
		rules.Status.Prepare(object, old)
		if errs := rules.Status.Validate(object, old); len(errs) > 0 {
			return apierrors.NewInvalid(rules.GroupKind(), object.GetName(), errs)
		}
		return nil
	})
}

// SetOwnership implements manager.Client.
func (s *Store) SetOwnership(_ context.Context, resource cache.Resource, wanted cache.Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, err := s.current(resource, cache.KeyOf(wanted), wanted.GetUID(), wanted.GetResourceVersion())
	if err != nil {
		return err
	}
	object := Copy(old)
	object.SetOwnerReferences(wanted.GetOwnerReferences())
	object.SetFinalizers(wanted.GetFinalizers())
	_, err = s.commitOrRemove(object, old)
	return err
}

// Delete implements manager.Client. Dependents go in the background, unless the options say in the foreground.
func (s *Store) Delete(_ context.Context, resource cache.Resource, key cache.Key, options *metav1.DeleteOptions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	conditions := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	old, err := s.current(resource, key, ptr.Deref(conditions.UID, ""), ptr.Deref(conditions.ResourceVersion, ""))
	if err != nil {
		return err
	}
	object := Copy(old)
	if ptr.Deref(options.PropagationPolicy, "") == metav1.DeletePropagationForeground && !slices.Contains(object.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		object.SetFinalizers(append(object.GetFinalizers(), metav1.FinalizerDeleteDependents))
	}
	grace := gracePeriod(object, options)
	if earlier := object.GetDeletionGracePeriodSeconds(); earlier == nil || grace < *earlier {
		if earlier == nil && object.GetGeneration() > 0 {
			object.SetGeneration(object.GetGeneration() + 1)
		}
		object.SetDeletionGracePeriodSeconds(&grace)
		object.SetDeletionTimestamp(new(metav1.NewTime(time.Now().Add(podspec.Seconds(grace)))))
	}
	_, err = s.commitOrRemove(object, old)
	return err
}

// gracePeriod is at least a second for a pod that may run, which then stays until the node has stopped it.
func gracePeriod(object cache.Object, options *metav1.DeleteOptions) int64 {
	pod, isPod := object.(*v1.Pod)
	if !isPod || workload.Finished(pod) {
		return 0
	}
	return ptr.Deref(options.GracePeriodSeconds, max(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds), 1))
}
