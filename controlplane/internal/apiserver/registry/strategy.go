package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth/internal/api/catalog"
)

// strategy hands a resource's rules to the library.
type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	resource *catalog.Resource
	// ignored is the top-level field that these writes leave alone, so that an apply does not come to own it.
	ignored string
}

func (s strategy) NamespaceScoped() bool                    { return s.resource.Namespaced }
func (s strategy) AllowCreateOnUpdate(context.Context) bool { return s.resource.CreateOnUpdate }
func (s strategy) AllowUnconditionalUpdate(context.Context) bool {
	return s.resource.UnconditionalUpdate
}
func (strategy) Canonicalize(runtime.Object) {}

func (strategy) WarningsOnCreate(context.Context, runtime.Object) []string { return nil }

func (strategy) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (s strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	s.resource.PrepareCreate(object.(catalog.Object))
}

func (s strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	return firstErrors(s.resource.Validate(object.(catalog.Object)))
}

func (s strategy) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	// Conversion leaves the kind set in some objects and not in others, and that must not count as a change.
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	old.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	s.resource.PrepareUpdate(object.(catalog.Object), old.(catalog.Object))
}

func (s strategy) ValidateUpdate(_ context.Context, object, old runtime.Object) field.ErrorList {
	return firstErrors(s.resource.ValidateUpdate(object.(catalog.Object), old.(catalog.Object)))
}

func (s strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	if s.ignored == "" {
		return nil
	}
	reset := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, version := range s.resource.GroupVersions() {
		reset[fieldpath.APIVersion(version.String())] = fieldpath.NewSet(fieldpath.MakePathOrDie(s.ignored))
	}
	return reset
}
