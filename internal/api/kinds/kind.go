// Package kinds holds Kubernetes' rules for each kind that the control plane serves. It is pure: it knows no store.
package kinds

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Object is a pointer to an API type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind describes one kind. Its functions take objects of that kind only, and are never nil.
type Kind struct {
	// Resource has the plural name.
	Resource               schema.GroupVersionResource
	Name                   string
	ShortNames, Categories []string
	Namespaced             bool
	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// UnconditionalUpdate lets a PUT leave out the resource version.
	UnconditionalUpdate bool
	New                 func() Object
	NewList             func() runtime.Object

	// PrepareStored sees an object as it comes from the store, before Default.
	PrepareStored func(object Object)
	// Default fills in what decoding would, and may be repeated.
	Default func(object Object)
	// PrepareCreate drops what a client may not set, such as the status, and sets the generation.
	PrepareCreate func(object Object)
	// PrepareUpdate keeps the old status, and raises the generation if the spec changed.
	PrepareUpdate  func(object, old Object)
	Validate       func(object Object) field.ErrorList
	ValidateUpdate func(object, old Object) field.ErrorList

	// Fields are those that a field selector may name, with metadata.name and metadata.namespace.
	Fields  func(object Object) fields.Set
	Columns []metav1.TableColumnDefinition
	// Row has a cell for each column.
	Row func(object Object, now time.Time) metav1.TableRow

	// Status and Scale are nil for a kind without that subresource.
	Status *Status
	Scale  *Scale
}

// Status holds the rules for a write to the status subresource.
type Status struct {
	// Prepare keeps of the old object all that such a write may not change.
	Prepare  func(object, old Object)
	Validate func(object, old Object) field.ErrorList
}

// Scale maps an object to the scale subresource.
type Scale struct {
	Get func(object Object) (wanted, current int32, selector string)
	Set func(object Object, wanted int32)
}
