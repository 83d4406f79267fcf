package kinds

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// checker collects the errors of one object.
type checker struct {
	apifield.Checker
}

// rules are a kind's functions in its own type. A kind leaves out those it does not need.
type rules[T Object] struct {
	// name is the format of the object's name. Without it, check covers the metadata.
	name          apivalidation.ValidateNameFunc
	prepareStored func(object T)
	defaults      func(object T)
	prepareCreate func(object T)
	prepareUpdate func(object, old T)
	// check runs on creates and updates, checkCreate and checkUpdate on one of them.
	check, checkCreate func(c *checker, object T)
	checkUpdate        func(c *checker, object, old T)
	fields             func(object T) fields.Set
	columns            []column[T]
	rowConditions      func(object T) []metav1.TableRowCondition
	// prepareStatus makes the status subresource.
	prepareStatus func(object, old T)
	checkStatus   func(c *checker, object, old T)
}

// complete adds the functions to a kind that has its names.
func (r rules[T]) complete(kind Kind, empty T, emptyList runtime.Object) Kind {
	kind.New = func() Object { return empty.DeepCopyObject().(T) }
	kind.NewList = emptyList.DeepCopyObject
	kind.PrepareStored = onOne(r.prepareStored)
	kind.Default, kind.PrepareCreate, kind.PrepareUpdate = onOne(r.defaults), onOne(r.prepareCreate), onTwo(r.prepareUpdate)
	kind.Validate = func(object Object) field.ErrorList {
		c := r.checkWhole(kind, object)
		if r.checkCreate != nil {
			r.checkCreate(c, object.(T))
		}
		return c.Errors
	}
	kind.ValidateUpdate = func(object, old Object) field.ErrorList {
		return checkChange(r.checkWhole(kind, object), r.checkUpdate, object, old)
	}
	if r.prepareStatus != nil {
		kind.Status = &Status{
			Prepare:  onTwo(r.prepareStatus),
			Validate: func(object, old Object) field.ErrorList { return checkChange(&checker{}, r.checkStatus, object, old) },
		}
	}
	kind.Fields = func(object Object) fields.Set {
		set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
		if r.fields != nil {
			maps.Copy(set, r.fields(object.(T)))
		}
		return set
	}
	for _, column := range r.columns {
		kind.Columns = append(kind.Columns, column.TableColumnDefinition)
	}
	kind.Row = func(object Object, now time.Time) metav1.TableRow {
		row := metav1.TableRow{Object: runtime.RawExtension{Object: object}}
		for _, column := range r.columns {
			column.addCell(&row, object.(T), now)
		}
		if r.rowConditions != nil {
			row.Conditions = r.rowConditions(object.(T))
		}
		return row
	}
	return kind
}

func (r rules[T]) checkWhole(kind Kind, object Object) *checker {
	c := &checker{}
	if r.name != nil {
		c.Add(apivalidation.ValidateObjectMetaAccessor(object, kind.Namespaced, r.name, field.NewPath("metadata"))...)
		c.Finalizers(field.NewPath("metadata", "finalizers"), object.GetFinalizers())
	}
	if r.check != nil {
		r.check(c, object.(T))
	}
	return c
}

func checkChange[T Object](c *checker, check func(c *checker, object, old T), object, old Object) field.ErrorList {
	c.Add(apivalidation.ValidateObjectMetaAccessorUpdate(object, old, field.NewPath("metadata"))...)
	if check != nil {
		check(c, object.(T), old.(T))
	}
	return c.Errors
}

func onOne[T Object](typed func(T)) func(Object) {
	return func(object Object) {
		if typed != nil {
			typed(object.(T))
		}
	}
}

func onTwo[T Object](typed func(object, old T)) func(object, old Object) {
	return func(object, old Object) {
		if typed != nil {
			typed(object.(T), old.(T))
		}
	}
}

func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// nextGeneration tells controllers whether there is something new to act on.
func nextGeneration(object, old Object, unchanged bool) {
	object.SetGeneration(old.GetGeneration())
	if !unchanged {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}
