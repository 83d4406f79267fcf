// Package controllertest carries out a controller's plans on a state that takes every write at once, with the API's rules.
package controllertest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"berth/internal/api"
	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// maxPlans is far more than any controller needs to come to rest.
const maxPlans = 50

// World is a state with a clock. A deleted object goes at once.
type World struct {
	*cache.State
	Now time.Time
	// Events are those of the writes so far, each as "REASON: MESSAGE".
	Events []string

	t        *testing.T
	snapshot *catalog.Snapshot
	revision int
}

// New returns an empty one, at the start of 2030.
func New(t *testing.T) *World {
	snapshot := api.NewCatalog().Snapshot()
	return &World{State: cache.NewState(snapshot), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), t: t, snapshot: snapshot}
}

// With returns a copy of an object that has the fields of a YAML flow mapping.
func With[T cache.Object](w *World, object T, fields string) T {
	w.t.Helper()
	changed := object.DeepCopyObject().(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), changed); err != nil {
		w.t.Fatalf("%s: %v", fields, err)
	}
	return changed
}

// Write fails the test if the API would refuse the object. A create goes to the namespace default.
func (w *World) Write(verb reconcile.Verb, object cache.Object) {
	w.t.Helper()
	table := w.KindOf(object)
	rules := w.snapshot.Resources()[slices.IndexFunc(w.snapshot.Resources(), func(r *catalog.Resource) bool { return r.Kind == table.Resource().Kind })]
	object = object.DeepCopyObject().(cache.Object)
	if rules.Namespaced {
		object.SetNamespace(metav1.NamespaceDefault)
	}
	stored := table.Lookup(cache.KeyOf(object))
	if verb != reconcile.ConfirmAbsent && (stored == nil) != (verb == reconcile.Create) {
		w.t.Fatalf("cannot %s %s %s", verb, rules.Kind, object.GetName())
	}
	rules.Default(object)
	w.revision++
	object.SetResourceVersion(fmt.Sprint(w.revision))
	var err error
	switch verb {
	case reconcile.Confirm, reconcile.ConfirmAbsent:
		return
	case reconcile.Delete:
		table.Remove(object)
		return
	case reconcile.Create:
		object.SetUID(types.UID(fmt.Sprint("uid-", w.revision)))
		object.SetCreationTimestamp(metav1.NewTime(w.Now).Rfc3339Copy())
		rules.PrepareCreate(object)
		err = rules.Validate(object).ToAggregate()
	case reconcile.UpdateStatus:
		rules.Status.Prepare(object, stored)
		err = rules.Status.Validate(object, stored).ToAggregate()
	default:
		rules.PrepareUpdate(object, stored)
		err = rules.ValidateUpdate(object, stored).ToAggregate()
	}
	if err != nil {
		w.t.Fatalf("cannot %s %s %s: %v", verb, rules.Kind, object.GetName(), err)
	}
	table.Put(object)
}

// Settle plans a name until there is nothing to write. It returns the creates and deletes, as +NAME and -NAME, and the last plan's Wake.
func (w *World) Settle(controller reconcile.Controller, name string) (changes []string, wake time.Time) {
	w.t.Helper()
	for range maxPlans {
		plan := controller.Plan(cache.Key{Namespace: metav1.NamespaceDefault, Name: name}, w.Now, nil)
		wrote := false
		for _, write := range slices.Concat(plan.Stages...) {
			w.Write(write.Verb, write.Object)
			wrote = wrote || write.Verb != reconcile.Confirm
			if sign := map[reconcile.Verb]string{reconcile.Create: "+", reconcile.Delete: "-"}[write.Verb]; sign != "" {
				changes = append(changes, sign+write.Object.GetName())
			}
			if event := write.Event; event != nil && event.Reason != "" {
				w.Events = append(w.Events, event.Reason+": "+event.Message)
			}
		}
		if !wrote {
			return changes, plan.Wake
		}
	}
	w.t.Fatalf("the controller does not come to rest; it has done %v", changes)
	return nil, time.Time{}
}
