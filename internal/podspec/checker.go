package podspec

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checker collects validation errors.
type checker struct {
	errs field.ErrorList
}

func (c *checker) add(errs ...*field.Error) { c.errs = append(c.errs, errs...) }

// invalid reports the complaints of a k8s.io/apimachinery validation function.
func invalid[T ~string | ~int32 | ~int64](c *checker, at *field.Path, value T, complaints ...string) {
	for _, complaint := range complaints {
		c.add(field.Invalid(at, value, complaint))
	}
}

// require reports an empty value, and returns whether there is one.
func (c *checker) require(at *field.Path, value string) bool {
	if value == "" {
		c.add(field.Required(at, ""))
	}
	return value != ""
}

// named checks a required value against its format.
func (c *checker) named(at *field.Path, value string, format func(string) []string) {
	if c.require(at, value) {
		invalid(c, at, value, format(value)...)
	}
}

// optional checks a value against its format if it is set.
func (c *checker) optional(at *field.Path, value string, format func(string) []string) {
	if value != "" {
		invalid(c, at, value, format(value)...)
	}
}

func (c *checker) unique(at *field.Path, value string, seen sets.Set[string]) {
	if seen.Has(value) {
		c.add(field.Duplicate(at, value))
	}
	seen.Insert(value)
}

func (c *checker) forbidIf(forbidden bool, at *field.Path, detail string) {
	if forbidden {
		c.add(field.Forbidden(at, detail))
	}
}

func oneOf[T ~string](c *checker, at *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.add(field.NotSupported(at, string(value), allowed))
	}
}

func oneOfIfSet[T ~string](c *checker, at *field.Path, value *T, allowed ...T) {
	if value != nil {
		oneOf(c, at, *value, allowed...)
	}
}

func nonNegative[T ~int32 | ~int64](c *checker, at *field.Path, value T) {
	if value < 0 {
		invalid(c, at, value, "must be greater than or equal to 0")
	}
}

// exactlyOne checks a union: a struct of pointers of which one must be set.
func exactlyOne[Union any](c *checker, at *field.Path, union *Union) {
	var members, set []string
	for member, value := range reflect.ValueOf(union).Elem().Fields() {
		if value.Kind() != reflect.Pointer {
			continue
		}
		members = append(members, jsonName(member))
		if !value.IsNil() {
			set = append(set, jsonName(member))
		}
	}
	switch {
	case len(set) == 0:
		c.add(field.Required(at, "must specify one of: "+strings.Join(members, ", ")))
	case len(set) > 1:
		c.add(field.Forbidden(at, "may not specify more than one of: "+strings.Join(set, ", ")))
	}
}

func jsonName(member reflect.StructField) string {
	name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
	return name
}

func withoutBacksteps(value string) []string {
	if slices.Contains(strings.Split(value, "/"), "..") {
		return []string{"must not contain '..'"}
	}
	return nil
}

func descendingPath(value string) []string {
	if path.IsAbs(value) {
		return []string{"must be a relative path"}
	}
	return withoutBacksteps(value)
}
