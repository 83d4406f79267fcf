package garbagecollector

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api"
	"berth/internal/api/catalog"
	"berth/internal/api/catalog/catalogtest"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

const histories = 300

// cascade builds a random graph of owners, deletes its first object, and returns the first broken promise.
func cascade(t *testing.T, seed uint64, unguarded reconcile.Verb) error {
	w := newWorld(t, seed, unguarded)
	finalizer := []string{"", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}[seed%3]
	var references []metav1.OwnerReference
	doomed := map[string]bool{}
	kinds := []cache.Kind{w.state.ConfigMaps, w.state.Secrets, w.state.KindNamed(widgetKind())}
	for i := range 2 + w.random.IntN(8) {
		kind := kinds[w.random.IntN(len(kinds))]
		name := fmt.Sprint("object-", i)
		object := kind.Named(cache.Key{Namespace: "default", Name: name}, types.UID(name))
		owners := slices.DeleteFunc(slices.Clone(references), func(metav1.OwnerReference) bool { return w.random.IntN(len(references)+1) > 1 })
		object.SetOwnerReferences(owners)
		kept := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return !doomed[owner.Name] })
		doomed[name] = i == 0 || len(owners) > 0 && !kept && finalizer != metav1.FinalizerOrphanDependents
		references = append(references, metav1.OwnerReference{APIVersion: kind.Resource().GroupVersion().String(), Kind: kind.Resource().Kind, Name: name, UID: object.GetUID(), BlockOwnerDeletion: new(true)})
		w.commit(object, false)
		w.run(w.random.IntN(4))
	}
	w.delete(w.objects["object-0"], finalizer)
	w.run(10_000)
	if w.breach != nil {
		return w.breach
	}
	for _, name := range slices.Sorted(maps.Keys(doomed)) {
		object := w.objects[name]
		if (object == nil) != doomed[name] {
			return fmt.Errorf("%s should be gone: %v, and is %v", name, doomed[name], object)
		}
		if object != nil && slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return doomed[owner.Name] }) {
			return fmt.Errorf("%s still names an owner that is gone", name)
		}
	}
	return nil
}

func TestCascadesAreExactWhileTablesLagApart(t *testing.T) {
	for seed := range uint64(histories) {
		if err := cascade(t, seed, ""); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestEachQuestionToTheStoreIsNeeded(t *testing.T) {
	for _, verb := range []reconcile.Verb{reconcile.ConfirmAbsent, reconcile.ConfirmReleased} {
		seed := uint64(0)
		for seed < histories && cascade(t, seed, verb) == nil {
			seed++
		}
		if seed == histories {
			t.Errorf("no history fails without the verb %q", verb)
		}
	}
}

func TestReferencesThatAreFollowed(t *testing.T) {
	state := cache.NewState(api.NewCatalog().Snapshot())
	state.ConfigMaps.Put(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "here", Name: "owner", UID: "1"}})
	state.Nodes.Put(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "owner", UID: "1"}})
	for _, c := range []struct {
		name, namespace, version, kind string
		uid                            types.UID
		deleted                        bool
	}{
		{"present", "here", "v1", "ConfigMap", "1", false},
		{"replaced", "here", "v1", "ConfigMap", "0", true},
		{"in another namespace", "there", "v1", "ConfigMap", "1", true},
		{"present node", "there", "v1", "Node", "1", false},
		{"replaced node", "there", "v1", "Node", "0", true},
		{"kind of another group", "here", "example.com/v1", "Deployment", "0", false},
		{"namespaced owner of a node", "", "v1", "ConfigMap", "0", false},
	} {
		kind := cache.Kind(state.Secrets)
		key := cache.Key{Namespace: c.namespace, Name: c.name}
		if c.namespace == "" {
			kind = state.Nodes
		}
		object := kind.Named(key, "2")
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: c.version, Kind: c.kind, Name: "owner", UID: c.uid}})
		kind.Put(object)
		if stages := New(state).Plan(keyOf(kind, object), now(), nil).Stages; (len(stages) > 0) != c.deleted || c.deleted && stages[len(stages)-1][0].Verb != reconcile.Delete {
			t.Errorf("%s: the plan is %v", c.name, stages)
		}
	}
}

func TestAReferenceWithAnImpossibleNameIsNotFollowed(t *testing.T) {
	state := cache.NewState(api.NewCatalog().Snapshot())
	dependent := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "dependent", UID: "2", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: "a/b", UID: "1"},
	}}}
	state.Secrets.Put(dependent)
	if stages := New(state).Plan(keyOf(state.Secrets, dependent), now(), nil).Stages; len(stages) > 0 {
		t.Errorf("the plan is %v", stages)
	}
}

func TestAForegroundCycleEnds(t *testing.T) {
	for seed := range uint64(30) {
		w := newWorld(t, seed, "")
		size := 1 + int(seed%4)
		for i := range size {
			name := fmt.Sprint(i)
			owner := fmt.Sprint((i + 1) % size)
			w.commit(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "v1", Kind: "ConfigMap", Name: owner, UID: types.UID(owner), BlockOwnerDeletion: new(true)},
			}}}, false)
		}
		w.delete(w.objects["0"], metav1.FinalizerDeleteDependents)
		w.run(10_000)
		if len(w.objects) > 0 {
			t.Fatalf("seed %d: %v are left", seed, w.objects)
		}
	}
}

func widgetKind() schema.GroupKind { return schema.GroupKind{Group: catalogtest.Group, Kind: "Widget"} }

func withWidgets() *catalog.Catalog {
	resources := api.NewCatalog()
	resources.SetCustom(catalogtest.Widgets())
	return resources
}

func TestAReferenceIsFollowedOnlyWhileItsKindIsInTheCatalogue(t *testing.T) {
	without := api.NewCatalog().Snapshot()
	with := withWidgets().Snapshot()
	w := newWorld(t, 1, "")
	w.state.SetResources(without)
	w.commit(&v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "dependent", UID: "2", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: catalogtest.Group + "/v1", Kind: "Widget", Name: "missing", UID: "1", BlockOwnerDeletion: new(false)},
	}}}, false)
	w.run(100)
	if w.objects["dependent"] == nil {
		t.Fatal("the dependent of an unknown kind was deleted")
	}

	// The plan is made while the kind is known, and carried out when it has gone again.
	w.state.SetResources(with)
	plan := New(w.state).Plan(w.due[0], now(), nil)
	w.state.SetResources(without)
	outcome, err := reconcile.Syncer{State: w.state, Env: w}.Execute(t.Context(), plan)
	if err != nil || !outcome.Again || w.objects["dependent"] == nil {
		t.Fatalf("an owner that cannot be read was taken as absent: %+v, %v", outcome, err)
	}

	w.due = nil
	w.state.SetResources(with)
	w.run(100)
	if w.objects["dependent"] != nil {
		t.Error("the dependent of a missing owner stayed after the owner's kind was added")
	}
}
