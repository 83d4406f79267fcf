// Package apifield fills in and checks the fields of Kubernetes API objects.
package apifield

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Fill sets a field that is unset.
func Fill[T comparable](target *T, value T) {
	var unset T
	if *target == unset {
		*target = value
	}
}

// Checker collects validation errors.
type Checker struct {
	Errors field.ErrorList
}

// Collector is a Checker, or a type that embeds one.
type Collector interface {
	Add(errs ...*field.Error)
}

// Add reports errors.
func (c *Checker) Add(errs ...*field.Error) { c.Errors = append(c.Errors, errs...) }

// Require reports an empty value, and returns whether there is one.
func (c *Checker) Require(at *field.Path, value string) bool {
	c.RequireIf(value == "", at, "")
	return value != ""
}

// RequireIf reports a missing field.
func (c *Checker) RequireIf(missing bool, at *field.Path, detail string) {
	if missing {
		c.Add(field.Required(at, detail))
	}
}

// ForbidIf reports a field without repeating its value.
func (c *Checker) ForbidIf(forbidden bool, at *field.Path, detail string) {
	if forbidden {
		c.Add(field.Forbidden(at, detail))
	}
}

// Named checks a required value against its format.
func (c *Checker) Named(at *field.Path, value string, format func(string) []string) {
	if c.Require(at, value) {
		Invalid(c, at, value, format(value)...)
	}
}

// Optional checks a value against its format if it is set.
func (c *Checker) Optional(at *field.Path, value string, format func(string) []string) {
	if value != "" {
		Invalid(c, at, value, format(value)...)
	}
}

// Unique reports a value that has been seen, and remembers it.
func (c *Checker) Unique(at *field.Path, value string, seen sets.Set[string]) {
	if seen.Has(value) {
		c.Add(field.Duplicate(at, value))
	}
	seen.Insert(value)
}

// MaxItems limits the length of a list.
func (c *Checker) MaxItems(at *field.Path, count, limit int) {
	if count > limit {
		c.Add(field.TooMany(at, count, limit))
	}
}

// MaxBytes limits the length of a value.
func (c *Checker) MaxBytes(at *field.Path, size, limit int) {
	if size > limit {
		c.Add(field.TooLong(at, "", limit))
	}
}

// PortNumber checks a TCP, UDP or SCTP port.
func (c *Checker) PortNumber(at *field.Path, port int32) {
	Invalid(c, at, port, validation.IsValidPortNum(int(port))...)
}

// PortNumberOrName checks a reference to a container's port.
func (c *Checker) PortNumberOrName(at *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		c.PortNumber(at, port.IntVal)
	} else {
		c.Named(at, port.StrVal, validation.IsValidPortName)
	}
}

// Finalizers checks that each finalizer is Kubernetes' own or names its owner's domain.
func (c *Checker) Finalizers(at *field.Path, finalizers []string) {
	builtIn := []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, name := range finalizers {
		InvalidIf(c, !strings.Contains(name, "/") && !slices.Contains(builtIn, name), at.Index(i), name, "must start with a domain, as in example.com/cleanup")
	}
}

// Invalid reports the complaints of a k8s.io/apimachinery validation function.
func Invalid[T ~string | ~int32 | ~int64](c Collector, at *field.Path, value T, complaints ...string) {
	for _, complaint := range complaints {
		c.Add(field.Invalid(at, value, complaint))
	}
}

// InvalidIf reports a value that breaks a rule.
func InvalidIf[T ~string | ~int32 | ~int64](c Collector, broken bool, at *field.Path, value T, rule string) {
	if broken {
		Invalid(c, at, value, rule)
	}
}

// OneOf checks an enumeration.
func OneOf[T ~string](c Collector, at *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.Add(field.NotSupported(at, string(value), allowed))
	}
}

// OneOfIfSet checks an optional enumeration.
func OneOfIfSet[T ~string](c Collector, at *field.Path, value *T, allowed ...T) {
	if value != nil {
		OneOf(c, at, *value, allowed...)
	}
}

// NonNegative checks a count.
func NonNegative[T ~int32 | ~int64](c Collector, at *field.Path, value T) {
	InvalidIf(c, value < 0, at, value, "must be greater than or equal to 0")
}

// NonNegativeIfSet checks an optional count.
func NonNegativeIfSet[T ~int32 | ~int64](c Collector, at *field.Path, value *T) {
	if value != nil {
		NonNegative(c, at, *value)
	}
}

// Immutable reports a change without repeating the value, which may be a whole pod template with its env.
func Immutable[T any](c Collector, at *field.Path, value, old T) {
	if !equality.Semantic.DeepEqual(value, old) {
		c.Add(field.Invalid(at, field.OmitValueType{}, "field is immutable; delete the object and create it again to change it"))
	}
}

// Equal compares as the API does: a quantity by its value, and an empty list as a missing one.
func Equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// Strings returns one text for each item.
func Strings[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
