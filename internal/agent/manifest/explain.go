package manifest

import (
	stdjson "encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/json"

	"berth/internal/spelling"
	"berth/internal/yamltree"
)

// explain finds the values that strict decoding refuses, by giving it each one alone.
func (d *decoder) explain(v *value) {
	kind := kindOf(v.goType)
	isObject := v.node.Kind == yaml.MappingNode && (kind == reflect.Struct || kind == reflect.Map)
	isList := v.node.Kind == yaml.SequenceNode && kind == reflect.Slice
	if !isObject && !isList {
		if json.UnmarshalCaseSensitivePreserveInts(v.appendJSON(nil), reflect.New(v.goType).Interface()) != nil {
			d.fail(v.node, v.at, mismatch(v))
		}
		return
	}
	for _, child := range v.children {
		switch {
		case d.aborted:
			return
		case child.goType == nil:
			d.explainUnknown(v, child)
		default:
			d.explain(child)
		}
	}
}

func (d *decoder) explainUnknown(object, child *value) {
	switch {
	case object.node.Style&yaml.FlowStyle != 0 && yamltree.IsNull(child.node) && child.node.Value == "":
		// The rest of a value after a comma, as in {value: hunter,2}, arrives as a key. It may be a secret.
		d.fail(child.key, object.at, "has text that is not a field; write name: value, and put a value that holds a comma in quotes")
	case spelling.IsName(child.key.Value):
		known := slices.Collect(maps.Keys(fieldsOf(object.goType)))
		d.fail(child.key, child.at, "unknown field; "+spelling.Suggest(child.key.Value, known, "check its spelling and indentation"))
	default:
		// Text such as value:hunter2, without the space, arrives as a key. It must not be quoted.
		d.fail(child.key, object.at, "has a key that is not a field name; write each field as name: value, with a space")
	}
}

// mismatch says what a field takes. It quotes only what cannot be a secret: a quantity, a port or a time.
func mismatch(v *value) string {
	found := yamltree.Describe(v.node)
	if parsesItself(v.goType) && v.node.Kind == yaml.ScalarNode {
		found = fmt.Sprintf("%q", v.node.Value)
	}
	isBytes := v.goType == reflect.TypeFor[[]byte]()
	switch kind := v.goType.Kind(); {
	case v.goType == reflect.TypeFor[resource.Quantity]():
		return "expected a quantity, such as 500m or 64Mi, found " + found
	case parsesItself(v.goType):
		return "expected a whole number, a name or a time, found " + found
	case isBytes && found == "text":
		return "is not valid base64; encode it, or use a field that takes plain text"
	case isBytes, kind == reflect.String:
		return "expected text, found " + found + "; put it in quotes"
	case kind == reflect.Bool:
		return "expected true or false without quotes, found " + found
	case kind == reflect.Slice:
		return "expected a list, found " + found
	case kind == reflect.Struct, kind == reflect.Map:
		return "expected an object with fields, found " + found
	}
	return fmt.Sprintf("expected a whole number of at most %d bits without quotes, found %s", v.goType.Bits(), found)
}

// parsesItself holds for quantities, ports and times.
func parsesItself(goType reflect.Type) bool {
	return reflect.PointerTo(goType).Implements(reflect.TypeFor[stdjson.Unmarshaler]())
}

// kindOf is Invalid for a type whose JSON is not made of its own fields or items.
func kindOf(goType reflect.Type) reflect.Kind {
	if parsesItself(goType) || goType == reflect.TypeFor[[]byte]() {
		return reflect.Invalid
	}
	return goType.Kind()
}

// fieldsOf gives the type of each field by its JSON name. Anything but a struct has none.
func fieldsOf(goType reflect.Type) map[string]reflect.Type {
	if kindOf(goType) != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for member := range goType.Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" && member.Anonymous {
			maps.Copy(fields, fieldsOf(member.Type))
		} else if name != "" && name != "-" {
			fields[name] = member.Type
		}
	}
	return fields
}
