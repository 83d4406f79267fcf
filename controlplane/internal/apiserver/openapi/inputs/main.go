// Command inputs prints the Go packages whose types the API serves, for "make openapi".
package main

import (
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"

	"berth/controlplane/internal/apiserver/scheme"
	"berth/internal/api/cluster"
)

func main() {
	seen := sets.New[reflect.Type]()
	// It is the answer of /version.
	visit(reflect.TypeFor[version.Info](), seen)
	for _, served := range scheme.Published(cluster.NewCatalog().Snapshot()).AllKnownTypes() {
		visit(served, seen)
	}
	packages := sets.New[string]()
	for goType := range seen {
		if _, hasSchema := reflect.PointerTo(goType).MethodByName("OpenAPIModelName"); hasSchema {
			packages.Insert(goType.PkgPath())
		}
	}
	fmt.Println(strings.Join(sets.List(packages), "\n"))
}

// visit adds the structs that a type is made of.
func visit(goType reflect.Type, seen sets.Set[reflect.Type]) {
	switch goType.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		visit(goType.Elem(), seen)
	case reflect.Struct:
		if seen.Has(goType) {
			return
		}
		seen.Insert(goType)
		for field := range goType.Fields() {
			visit(field.Type, seen)
		}
	}
}
