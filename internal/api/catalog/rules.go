package catalog

import (
	"maps"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
	"berth/internal/api/columns"
)

// Rules are a resource's defaults, validation and columns, in the Go type of its storage version.
// A resource leaves out those that it does not need. They are pure: they know no store.
type Rules[T Object] struct {
	// PrepareStored sees an object as it comes from the store, before Default.
	PrepareStored func(object T)
	// Default fills in what decoding would. It may be repeated.
	Default func(object T)
	// PrepareCreate drops what a client may not set, such as the status, and sets the generation.
	PrepareCreate func(object T)
	// PrepareUpdate keeps the old status, and raises the generation if the spec has changed.
	PrepareUpdate func(object, old T)

	// ValidateName is the format of the object's name. Without it, the other functions must validate the metadata.
	ValidateName apivalidation.ValidateNameFunc
	// Validate runs on creates and updates, ValidateCreate and ValidateUpdate on one of them.
	Validate       func(c *apifield.Checker, object T)
	ValidateCreate func(c *apifield.Checker, object T)
	ValidateUpdate func(c *apifield.Checker, object, old T)
	// Warnings is for a kind that package warnings cannot know, as the agent links that. On a create, old is nil.
	Warnings func(object, old T) []string

	// PrepareStatus keeps of the old object all that a write of the status may not change. It adds that subresource.
	PrepareStatus  func(object, old T)
	ValidateStatus func(c *apifield.Checker, object, old T)

	// Fields are those that a field selector may name, beyond the name and the namespace.
	Fields        func(object T) fields.Set
	Columns       []columns.Column[T]
	RowConditions func(object T) []metav1.TableRowCondition
}

// Define completes a resource that has its names and options with its Go types and its rules.
func Define[T Object](resource Resource, empty T, emptyList runtime.Object, rules Rules[T]) Resource {
	namespaced := resource.Namespaced
	resource.Strategy = Strategy{
		New:           func() Object { return empty.DeepCopyObject().(T) },
		NewList:       emptyList.DeepCopyObject,
		PrepareStored: untypedUnary(rules.PrepareStored),
		Default:       untypedUnary(rules.Default),
		PrepareCreate: untypedUnary(rules.PrepareCreate),
		PrepareUpdate: untypedBinary(rules.PrepareUpdate),
		Validate: func(object Object) field.ErrorList {
			c := rules.validateObject(object, namespaced)
			if rules.ValidateCreate != nil {
				rules.ValidateCreate(c, object.(T))
			}
			return c.Errors
		},
		ValidateUpdate: func(object, old Object) field.ErrorList {
			return validateChange(rules.validateObject(object, namespaced), rules.ValidateUpdate, object, old)
		},
		Warnings: rules.warnings,
		Fields:   rules.selectableFields,
		Row:      rules.row,
	}
	for _, column := range rules.Columns {
		resource.Columns = append(resource.Columns, column.TableColumnDefinition)
	}
	if rules.PrepareStatus != nil {
		resource.Status = &Status{
			Prepare: untypedBinary(rules.PrepareStatus),
			Validate: func(object, old Object) field.ErrorList {
				return validateChange(&apifield.Checker{}, rules.ValidateStatus, object, old)
			},
		}
	}
	return resource
}

// DefineVersion describes a version with a Go type of its own. The storage version's rules apply to it, after conversion.
func DefineVersion[Served, Stored Object](version schema.GroupVersion, empty Served, emptyList runtime.Object,
	toStorage func(in Served, out Stored), fromStorage func(in Stored, out Served)) Version {
	return Version{
		GroupVersion: version,
		New:          func() Object { return empty.DeepCopyObject().(Served) },
		NewList:      emptyList.DeepCopyObject,
		ToStorage:    func(in, out Object) { toStorage(in.(Served), out.(Stored)) },
		FromStorage:  func(in, out Object) { fromStorage(in.(Stored), out.(Served)) },
	}
}

// NextGeneration is for PrepareUpdate. It tells controllers whether there is something new to act on.
func NextGeneration(object, old Object, unchanged bool) {
	object.SetGeneration(old.GetGeneration())
	if !unchanged {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}

func (r *Rules[T]) warnings(object, old Object) []string {
	if r.Warnings == nil {
		return nil
	}
	stored, _ := old.(T)
	return r.Warnings(object.(T), stored)
}

func (r *Rules[T]) selectableFields(object Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	if r.Fields != nil {
		maps.Copy(set, r.Fields(object.(T)))
	}
	return set
}

func (r *Rules[T]) row(object Object, now time.Time) metav1.TableRow {
	row := metav1.TableRow{Object: runtime.RawExtension{Object: object}}
	for _, column := range r.Columns {
		column.AddCell(&row, object.(T), now)
	}
	if r.RowConditions != nil {
		row.Conditions = r.RowConditions(object.(T))
	}
	return row
}

func (r *Rules[T]) validateObject(object Object, namespaced bool) *apifield.Checker {
	c := &apifield.Checker{}
	if r.ValidateName != nil {
		c.Add(apivalidation.ValidateObjectMetaAccessor(object, namespaced, r.ValidateName, field.NewPath("metadata"))...)
		c.Finalizers(field.NewPath("metadata", "finalizers"), object.GetFinalizers())
	}
	if r.Validate != nil {
		r.Validate(c, object.(T))
	}
	return c
}

func validateChange[T Object](c *apifield.Checker, validate func(c *apifield.Checker, object, old T), object, old Object) field.ErrorList {
	c.Add(apivalidation.ValidateObjectMetaAccessorUpdate(object, old, field.NewPath("metadata"))...)
	if validate != nil {
		validate(c, object.(T), old.(T))
	}
	return c.Errors
}

func untypedUnary[T Object](typed func(T)) func(Object) {
	return func(object Object) {
		if typed != nil {
			typed(object.(T))
		}
	}
}

func untypedBinary[T Object](typed func(object, old T)) func(object, old Object) {
	return func(object, old Object) {
		if typed != nil {
			typed(object.(T), old.(T))
		}
	}
}
