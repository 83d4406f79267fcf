package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"berth/internal/api/catalog"
	"berth/internal/api/warnings"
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

func (s strategy) WarningsOnCreate(ctx context.Context, object runtime.Object) []string {
	return s.WarningsOnUpdate(ctx, object, nil)
}

func (s strategy) WarningsOnUpdate(ctx context.Context, object, old runtime.Object) []string {
	// Nobody would read those of a controller's write, or of a status.
	if info, isRequest := request.RequestInfoFrom(ctx); !isRequest || info.Subresource != "" {
		return nil
	}
	stored, _ := old.(catalog.Object)
	return append(warnings.For(object, old), s.resource.Warnings(object.(catalog.Object), stored)...)
}

func (s strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	s.resource.PrepareCreate(object.(catalog.Object))
}

func (s strategy) Validate(ctx context.Context, object runtime.Object) field.ErrorList {
	return firstErrors(append(s.resource.Validate(object.(catalog.Object)), s.validateVersion(ctx, object.(catalog.Object), nil)...))
}

// validateVersion applies the rules of the version that the request names.
func (s strategy) validateVersion(ctx context.Context, object, old catalog.Object) field.ErrorList {
	info, isRequest := request.RequestInfoFrom(ctx)
	for _, version := range s.resource.OtherVersions {
		if isRequest && version.Validate != nil && version.Group == info.APIGroup && version.Version == info.APIVersion {
			return version.Validate(object, old)
		}
	}
	return nil
}

func (s strategy) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	// Conversion leaves the kind set in some objects and not in others, and that must not count as a change.
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	old.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	s.resource.PrepareUpdate(object.(catalog.Object), old.(catalog.Object))
}

func (s strategy) ValidateUpdate(ctx context.Context, object, old runtime.Object) field.ErrorList {
	next, stored := object.(catalog.Object), old.(catalog.Object)
	return firstErrors(append(s.resource.ValidateUpdate(next, stored), s.validateVersion(ctx, next, stored)...))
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
