package garbagecollector

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// world is a store whose events reach each table at a pace of its own. It is the collector's reconcile.Env.
type world struct {
	t      *testing.T
	random *rand.Rand
	state  *cache.State
	// unguarded is a verb that is taken out of every plan.
	unguarded reconcile.Verb

	objects  map[string]cache.Object
	revision int
	unseen   map[cache.Kind][]func()
	due      []Key
	breach   error
}

func now() time.Time { return time.Unix(1e9, 0) }

func newWorld(t *testing.T, seed uint64, unguarded reconcile.Verb) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), state: cache.NewState(withWidgets().Snapshot()), unguarded: unguarded,
		objects: map[string]cache.Object{}, unseen: map[cache.Kind][]func(){},
	}
	New(w.state).Watch(func(key Key) { w.due = append(w.due, key) })
	return w
}

func clone(object cache.Object) cache.Object { return object.DeepCopyObject().(cache.Object) }

func (w *world) commit(object cache.Object, removed bool) {
	w.revision++
	object.SetResourceVersion(fmt.Sprint(w.revision))
	kind := w.state.KindOf(object)
	feed := kind.Put
	w.objects[object.GetName()] = object
	if removed {
		delete(w.objects, object.GetName())
		feed = kind.Remove
	}
	w.unseen[kind] = append(w.unseen[kind], func() { feed(clone(object)) })
}

func (w *world) delete(object cache.Object, finalizer string) {
	object = clone(object)
	object.SetDeletionTimestamp(new(metav1.NewTime(now())))
	if finalizer != "" {
		object.SetFinalizers([]string{finalizer})
	}
	w.commit(object, len(object.GetFinalizers()) == 0)
}

func (w *world) deliver(kind cache.Kind) {
	next := w.unseen[kind][0]
	w.unseen[kind] = w.unseen[kind][1:]
	next()
}

// run takes random steps, until none is left to take.
func (w *world) run(steps int) {
	for range steps {
		lagging := slices.DeleteFunc(slices.Clone(w.state.Kinds()), func(kind cache.Kind) bool { return len(w.unseen[kind]) == 0 })
		if len(lagging)+len(w.due) == 0 {
			return
		}
		pick := w.random.IntN(len(lagging) + len(w.due))
		if pick >= len(w.due) {
			w.deliver(lagging[pick-len(w.due)])
			continue
		}
		next := w.due[pick]
		w.due = slices.Delete(w.due, pick, pick+1)
		plan := New(w.state).Plan(next, now(), nil)
		for i, stage := range plan.Stages {
			plan.Stages[i] = slices.DeleteFunc(stage, func(write reconcile.Write) bool { return write.Verb == w.unguarded })
		}
		if outcome, err := (reconcile.Syncer{State: w.state, Env: w}).Execute(w.t.Context(), plan); err != nil || outcome.Failure != nil {
			w.t.Fatal(err, outcome.Failure)
		} else if outcome.Again {
			w.due = append(w.due, next)
		}
	}
}

// holder returns a dependent in the store that an owner has to wait for.
func (w *world) holder(owner cache.Object) (first cache.Object) {
	for _, object := range w.objects {
		holds := slices.ContainsFunc(object.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() && *r.BlockOwnerDeletion })
		if holds && (first == nil || object.GetName() < first.GetName()) {
			first = object
		}
	}
	return first
}

func (w *world) Send(ctx context.Context, write reconcile.Write) (cache.Object, error) {
	name := write.Object.GetName()
	stored := w.objects[name]
	conflict := apierrors.NewConflict(schema.GroupResource{}, name, errors.New("changed"))
	switch {
	case write.Verb == reconcile.ConfirmReleased:
		if holder := w.holder(write.Object); holder != nil {
			kind := w.state.KindOf(holder)
			_ = w.Await(ctx, kind, func() bool { return kind.Version() >= cache.VersionOf(holder) })
			return nil, conflict
		}
	case stored == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	case stored.GetResourceVersion() != write.Object.GetResourceVersion() && (write.Verb != reconcile.Delete || write.Deletion.IfUnchanged):
		return nil, conflict
	case write.Verb == reconcile.Delete && write.Deletion.Foreground:
		w.delete(stored, metav1.FinalizerDeleteDependents)
	case write.Verb == reconcile.Delete:
		w.delete(stored, "")
	default:
		removed := stored.GetDeletionTimestamp() != nil && len(write.Object.GetFinalizers()) == 0
		if holder := w.holder(stored); removed && holder != nil {
			w.breach = fmt.Errorf("%s went before its dependent %s", name, holder.GetName())
		}
		w.commit(clone(write.Object), removed)
	}
	return nil, nil
}

func (w *world) Read(_ context.Context, like cache.Object) (cache.Object, error) {
	return w.objects[like.GetName()], nil
}

func (w *world) Await(_ context.Context, kind cache.Kind, holds func() bool) error {
	for !holds() {
		w.deliver(kind)
	}
	return nil
}

func (*world) Pause(context.Context, time.Duration) error { return nil }
func (*world) Record(reconcile.Event)                     {}

func (*world) Each(count int, work func(int)) {
	for i := range count {
		work(i)
	}
}
