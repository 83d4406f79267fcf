// Package catalogtest has a made-up resource, for tests of code that must work for any entry of the catalogue.
package catalogtest

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/catalog"
	"berth/internal/api/columns"
)

// Group is the API group of Widgets.
const Group = "example.test"

// DefaultSize is that of a Widget which names none.
const DefaultSize = 3

// Widgets returns an entry with the one version v1. A Widget's size may not be negative.
func Widgets() catalog.Resource {
	return catalog.Define(catalog.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: Group, Version: "v1", Resource: "widgets"},
		Kind:                 "Widget",
		ShortNames:           []string{"wd"},
		Namespaced:           true,
	}, &Widget{}, &WidgetList{}, catalog.Rules[*Widget]{
		ValidateName: apivalidation.NameIsDNSSubdomain,
		Default:      func(widget *Widget) { apifield.Fill(&widget.Size, DefaultSize) },
		Validate: func(c *apifield.Checker, widget *Widget) {
			apifield.NonNegative(c, field.NewPath("size"), widget.Size)
		},
		Columns: []columns.Column[*Widget]{
			columns.Name[*Widget](),
			columns.Count("Size", "How large it is.", func(widget *Widget) int32 { return widget.Size }),
		},
	})
}

// WidgetsWithV2 returns the entry with a second version, which calls the size length.
func WidgetsWithV2() catalog.Resource {
	toStorage := func(in *WidgetV2, out *Widget) { *out = Widget{ObjectMeta: in.ObjectMeta, Size: in.Length} }
	fromStorage := func(in *Widget, out *WidgetV2) { *out = WidgetV2{ObjectMeta: in.ObjectMeta, Length: in.Size} }
	widgets := Widgets()
	widgets.OtherVersions = []catalog.Version{catalog.DefineVersion(schema.GroupVersion{Group: widgets.Group, Version: "v2"}, &WidgetV2{}, &WidgetV2List{}, toStorage, fromStorage)}
	return widgets
}
