package api_test

import (
	"fmt"
	"reflect"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/randfill"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
)

const seeds = 25

// arbitrary is any object that a request could decode to, with its defaults. Its strings are drawn from
// those that the rules branch on.
func arbitrary(kind *catalog.Resource, seed int64) catalog.Object {
	words := []string{"", "", "", "a", "Always", "Never", "None", "ClientIP", "LoadBalancer", "NodePort", "ExternalName", "Local",
		"RollingUpdate", "Indexed", "True", "Complete", "10.0.0.1", "cpu", "hugepages-0", "a/b", "1-3", "5%"}
	object := kind.New()
	filler := randfill.NewWithSeed(seed).NilChance(0.5).NumElements(0, 2).Funcs(
		func(quantity *resource.Quantity, c randfill.Continue) {
			quantity.SetScaled(int64(c.Intn(3000)), resource.Micro)
		},
		// A schema holds schemas, in so many fields that a random one has no end.
		func(schema *apiextensionsv1.JSONSchemaProps, c randfill.Continue) { c.Fill(&schema.Type) },
		func(fields *metav1.FieldsV1, _ randfill.Continue) {},
		func(data *runtime.RawExtension, c randfill.Continue) {
			data.Raw = fmt.Appendf(nil, `{"a": %d}`, c.Intn(2))
		},
	)
	filler.Fill(object)
	var reword func(value reflect.Value)
	reword = func(value reflect.Value) {
		value = reflect.Indirect(value)
		switch value.Kind() {
		case reflect.String:
			if value.CanSet() {
				var pick uint
				filler.Fill(&pick)
				value.SetString(words[pick%uint(len(words))])
			}
		case reflect.Slice:
			for i := range value.Len() {
				reword(value.Index(i))
			}
		case reflect.Struct:
			for member, child := range value.Fields() {
				if member.IsExported() && member.Type != reflect.TypeFor[resource.Quantity]() {
					reword(child)
				}
			}
		}
	}
	reword(reflect.ValueOf(object))
	kind.Default(object)
	return object
}

func forEachKindAndSeed(t *testing.T, property func(t *testing.T, kind *catalog.Resource, object, other catalog.Object)) {
	for _, kind := range builtin() {
		t.Run(kind.Kind, func(t *testing.T) {
			for seed := range int64(seeds) {
				property(t, kind, arbitrary(kind, seed), arbitrary(kind, seed+seeds))
				if t.Failed() {
					t.Fatalf("seed %d", seed)
				}
			}
		})
	}
}

func expectSame(t *testing.T, what string, got, want catalog.Object) {
	t.Helper()
	if !apifield.Equal(got, want) {
		t.Errorf("%s:\n%s", what, diff.Diff(want, got))
	}
}

func copyOf(object catalog.Object) catalog.Object { return object.DeepCopyObject().(catalog.Object) }

// The server repeats these: defaults on every read, and preparation once more before it allocates.
func TestDefaultsAndPreparationCanBeRepeated(t *testing.T) {
	forEachKindAndSeed(t, func(t *testing.T, kind *catalog.Resource, object, old catalog.Object) {
		for name, step := range map[string]func(catalog.Object){
			"Default": kind.Default, "PrepareCreate": kind.PrepareCreate, "PrepareUpdate": func(object catalog.Object) { kind.PrepareUpdate(object, old) },
		} {
			once := copyOf(object)
			if name != "Default" {
				step(once)
			}
			twice := copyOf(once)
			step(twice)
			expectSame(t, "a second "+name, twice, once)
		}
	})
}

// The old object comes from the watch cache, which readers share.
func TestValidationAndUpdatesChangeNothingThatTheyOnlyRead(t *testing.T) {
	forEachKindAndSeed(t, func(t *testing.T, kind *catalog.Resource, object, old catalog.Object) {
		objectBefore := copyOf(object)
		oldBefore := copyOf(old)
		kind.Validate(object)
		kind.ValidateUpdate(object, old)
		kind.ValidateUpdate(object, object)
		kind.PrepareUpdate(copyOf(object), old)
		if kind.Status != nil {
			kind.Status.Validate(object, old)
			kind.Status.Prepare(copyOf(object), old)
		}
		expectSame(t, "the new object", object, objectBefore)
		expectSame(t, "the old object", old, oldBefore)
	})
}

func TestAStatusWriteKeepsTheSpecAndAnUpdateKeepsTheStatus(t *testing.T) {
	part := func(object catalog.Object, name string) any {
		return reflect.ValueOf(object).Elem().FieldByName(name).Interface()
	}
	forEachKindAndSeed(t, func(t *testing.T, kind *catalog.Resource, object, old catalog.Object) {
		if hasStatus := reflect.ValueOf(object).Elem().FieldByName("Status").IsValid(); hasStatus != (kind.Status != nil) {
			t.Fatal("the type and the kind disagree on whether there is a status")
		} else if !hasStatus {
			return
		}
		written := copyOf(object)
		kind.Status.Prepare(written, old)
		if !apifield.Equal(part(written, "Spec"), part(old, "Spec")) {
			t.Error("a status write changed the spec")
		}
		// A Service that stops being a LoadBalancer loses its ingress.
		kind.PrepareUpdate(object, old)
		// A definition adds its storage version to those that are stored.
		if definition, isDefinition := object.(*apiextensionsv1.CustomResourceDefinition); isDefinition {
			definition.Status.StoredVersions = definition.Status.StoredVersions[:len(old.(*apiextensionsv1.CustomResourceDefinition).Status.StoredVersions)]
		}
		if kind.Kind != "Service" && !apifield.Equal(part(object, "Status"), part(old, "Status")) {
			t.Error("an update changed the status")
		}
	})
}

func TestEveryObjectHasTheSameSelectableFields(t *testing.T) {
	forEachKindAndSeed(t, func(t *testing.T, kind *catalog.Resource, object, _ catalog.Object) {
		if got, want := sets.KeySet(kind.Fields(object)), sets.KeySet(kind.Fields(kind.New())); !got.Equal(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestEveryObjectHasACellForEachColumn(t *testing.T) {
	forEachKindAndSeed(t, func(t *testing.T, kind *catalog.Resource, object, _ catalog.Object) {
		if cells := kind.Row(object, clock()).Cells; len(cells) != len(kind.Columns) {
			t.Errorf("%d columns, but the cells are %v", len(kind.Columns), cells)
		}
	})
}
