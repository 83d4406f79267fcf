package simulation

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/api"
	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// event is one revision of the store.
type event struct {
	object  cache.Object
	removed bool
}

// store is the API server in small. It applies the real server's rules for each kind.
type store struct {
	rules    map[string]*catalog.Resource
	snapshot *catalog.Snapshot
	names    *cache.State
	objects  map[string]map[string]cache.Object
	revision uint64
	// unseen are the events that the controllers' tables have yet to get, by kind.
	unseen map[string][]event
	// history is every revision, for the report of a breach.
	history []event
}

func (e event) String() string {
	what := ""
	switch o := e.object.(type) {
	case *appsv1.Deployment:
		what = fmt.Sprintf("%d of %s, paused %v, %v", *o.Spec.Replicas, o.Spec.Template.Spec.Containers[0].Image, o.Spec.Paused, o.Spec.Strategy.RollingUpdate)
	case *appsv1.ReplicaSet:
		what = fmt.Sprintf("size %d, pods %d, available %d, generation %d of %d", *o.Spec.Replicas, o.Status.Replicas, o.Status.AvailableReplicas, o.Status.ObservedGeneration, o.Generation)
	case *appsv1.StatefulSet:
		what = fmt.Sprintf("%d of %s, %s, %v, %+v", *o.Spec.Replicas, o.Spec.Template.Spec.Containers[0].Image, o.Spec.PodManagementPolicy, o.Spec.UpdateStrategy.RollingUpdate, o.Status)
	case *batchv1.CronJob:
		what = fmt.Sprintf("last %v, %d active, %v", o.Status.LastScheduleTime, len(o.Status.Active), o.Annotations)
	case *policyv1.PodDisruptionBudget:
		what = fmt.Sprintf("allows %d, disrupted %v", o.Status.DisruptionsAllowed, o.Status.DisruptedPods)
	case *v1.PersistentVolumeClaim:
		what = fmt.Sprintf("%s, %s, volume %q, deleted %v", o.UID, o.Status.Phase, o.Spec.VolumeName, o.DeletionTimestamp != nil)
	case *v1.PersistentVolume:
		what = fmt.Sprintf("%s, claim %q, %v", o.Status.Phase, ptr.Deref(o.Spec.ClaimRef, v1.ObjectReference{}).UID, o.Annotations)
	case *v1.Pod:
		what = fmt.Sprintf("%s, node %q, ready %v, deleted %v", o.Spec.Containers[0].Image, o.Spec.NodeName, len(o.Status.Conditions) > 0, o.DeletionTimestamp != nil)
	}
	return fmt.Sprintf("\n%s %s: %s, removed %v", e.object.GetResourceVersion(), e.object.GetName(), what, e.removed)
}

func newStore(rules map[string]*catalog.Resource) *store {
	snapshot := api.NewCatalog().Snapshot()
	s := &store{rules: rules, snapshot: snapshot, names: cache.NewState(snapshot), objects: map[string]map[string]cache.Object{}, unseen: map[string][]event{}}
	for kind := range rules {
		s.objects[kind] = map[string]cache.Object{}
	}
	return s
}

func (s *store) kindOf(object cache.Object) string { return s.names.KindOf(object).Resource().Kind }

func (s *store) get(like cache.Object) cache.Object {
	return s.objects[s.kindOf(like)][like.GetName()]
}

func list[T cache.Object](s *store, kind string) (objects []T) {
	for _, name := range slices.Sorted(maps.Keys(s.objects[kind])) {
		objects = append(objects, s.objects[kind][name].(T))
	}
	return objects
}

func clone[T cache.Object](object T) T { return object.DeepCopyObject().(T) }

// commit takes the object over.
func (s *store) commit(object cache.Object, removed bool) cache.Object {
	s.revision++
	object.SetResourceVersion(strconv.FormatUint(s.revision, 10))
	kind := s.kindOf(object)
	s.objects[kind][object.GetName()] = object
	if removed {
		delete(s.objects[kind], object.GetName())
	}
	s.unseen[kind] = append(s.unseen[kind], event{object, removed})
	s.history = append(s.history, event{object, removed})
	return object
}

func (s *store) apply(write reconcile.Write, now time.Time) (cache.Object, error) {
	object := clone(write.Object)
	stored := s.get(write.Object)
	rules := s.rules[s.kindOf(write.Object)]
	resource := schema.GroupResource{Resource: rules.Kind}
	switch {
	case write.Verb == reconcile.Create && stored != nil:
		return nil, apierrors.NewAlreadyExists(resource, object.GetName())
	case write.Verb == reconcile.Create:
		rules.Default(object)
		object.SetUID(types.UID(fmt.Sprint("uid-", s.revision)))
		rules.PrepareCreate(object)
		object.SetCreationTimestamp(metav1.NewTime(now.Truncate(time.Second)))
		if errs := rules.Validate(object); len(errs) > 0 {
			return nil, apierrors.NewInvalid(rules.GroupKind(), object.GetName(), errs)
		}
		return s.commit(object, false), nil
	case stored == nil:
		return nil, apierrors.NewNotFound(resource, object.GetName())
	case stored.GetUID() != object.GetUID(),
		stored.GetResourceVersion() != object.GetResourceVersion() && (write.Verb != reconcile.Delete || write.Deletion.IfUnchanged):
		return nil, apierrors.NewConflict(resource, object.GetName(), errors.New("it has changed"))
	case write.Verb == reconcile.Delete:
		// Each delete of a terminating pod is one more event, so a deletion is seen more than once.
		object = clone(stored)
		object.SetDeletionTimestamp(new(metav1.NewTime(now)))
		object.SetDeletionGracePeriodSeconds(new(int64(v1.DefaultTerminationGracePeriodSeconds)))
		pod, isPod := object.(*v1.Pod)
		s.commit(object, len(object.GetFinalizers()) == 0 && (!isPod || pod.Spec.NodeName == ""))
		return nil, nil
	case write.Verb == reconcile.UpdateStatus:
		rules.Status.Prepare(object, stored)
		if errs := rules.Status.Validate(object, stored); len(errs) > 0 {
			return nil, apierrors.NewInvalid(rules.GroupKind(), object.GetName(), errs)
		}
	default:
		rules.PrepareUpdate(object, stored)
		if object.GetDeletionTimestamp() != nil && len(stored.GetFinalizers()) > 0 && len(object.GetFinalizers()) == 0 {
			return s.commit(object, true), nil
		}
	}
	return s.commit(object, false), nil
}
