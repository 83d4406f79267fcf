// Package catalogtest has a made-up custom resource, for tests of code that must work for any entry of the catalogue.
package catalogtest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/catalog"
)

// Group is the API group of Widgets.
const Group = "example.test"

// Widgets returns the entry.
func Widgets() catalog.Custom {
	return catalog.Custom{GroupVersionResource: schema.GroupVersionResource{Group: Group, Version: "v1", Resource: "widgets"}, Kind: "Widget", Namespaced: true}
}
