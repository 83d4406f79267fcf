package dynamicadmission

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"berth/internal/api/catalog"
)

// completed adds what webhooks and policies need of a write's conversions, whether it is a request or a controller's.
func (p *Plugin) completed(objects admission.ObjectInterfaces) admission.ObjectInterfaces {
	return &admission.RuntimeObjectInterfaces{
		ObjectCreater:            objects.GetObjectCreater(),
		ObjectTyper:              objects.GetObjectTyper(),
		ObjectDefaulter:          objects.GetObjectDefaulter(),
		ObjectConvertor:          copyingConvertor{objects.GetObjectConvertor()},
		EquivalentResourceMapper: equivalents{objects.GetEquivalentResourceMapper(), p.config.Catalog.Snapshot()},
	}
}

// copyingConvertor also converts a type to itself, as a built-in kind's storage version is its internal one too.
type copyingConvertor struct{ runtime.ObjectConvertor }

func (c copyingConvertor) Convert(in, out, context any) error {
	_, isCustom := in.(runtime.Unstructured)
	if isCustom || reflect.TypeOf(in) != reflect.TypeOf(out) {
		return c.ObjectConvertor.Convert(in, out, context) //nolint:wrapcheck // It only passes the call on.
	}
	header := out.(runtime.Object).GetObjectKind()
	kind := header.GroupVersionKind()
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(in.(runtime.Object).DeepCopyObject()).Elem())
	header.SetGroupVersionKind(kind)
	return nil
}

// equivalents goes by the catalogue for a resource with several versions. The routes do not know that two groups can serve
// the same objects, and a controller's write has no route.
type equivalents struct {
	routes   runtime.EquivalentResourceMapper
	snapshot *catalog.Snapshot
}

func (e equivalents) EquivalentResourcesFor(resource schema.GroupVersionResource, subresource string) []schema.GroupVersionResource {
	all := e.routes.EquivalentResourcesFor(resource, subresource)
	if entry := e.entryOf(resource, subresource); entry != nil {
		for _, version := range entry.GroupVersions() {
			if other := version.WithResource(entry.Resource); !slices.Contains(all, other) {
				all = append(slices.Clip(all), other)
			}
		}
	}
	return all
}

func (e equivalents) KindFor(resource schema.GroupVersionResource, subresource string) schema.GroupVersionKind {
	if entry := e.entryOf(resource, subresource); entry != nil {
		return resource.GroupVersion().WithKind(entry.Kind)
	}
	return e.routes.KindFor(resource, subresource)
}

// entryOf returns nil unless the path has the objects of a resource with several versions.
func (e equivalents) entryOf(resource schema.GroupVersionResource, subresource string) *catalog.Resource {
	if subresource != "" && subresource != "status" {
		return nil
	}
	for _, entry := range e.snapshot.Resources() {
		if entry.Resource == resource.Resource && len(entry.OtherVersions) > 0 && slices.Contains(entry.GroupVersions(), resource.GroupVersion()) {
			return entry
		}
	}
	return nil
}
