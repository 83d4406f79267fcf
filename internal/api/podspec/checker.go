package podspec

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/apifield"
)

// checker collects the errors of one pod or pod template.
type checker struct {
	apifield.Checker
	// onNode adds the checks that Kubernetes' API leaves to the node, such as that of an image's name,
	// and leaves out those of fields that a node only warns about or refuses.
	onNode bool
}

// byNode returns a format that only a node enforces.
func (c *checker) byNode(format func(string) []string) func(string) []string {
	if c.onNode {
		return format
	}
	return func(string) []string { return nil }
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
		c.Add(field.Required(at, "must specify one of: "+strings.Join(members, ", ")))
	case len(set) > 1:
		c.Add(field.Forbidden(at, "may not specify more than one of: "+strings.Join(set, ", ")))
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
