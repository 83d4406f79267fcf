package manifest

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/quantity"
	"berth/internal/yamltree"
)

// value is a YAML node as JSON has it: without aliases or merges, and with each scalar of one type.
type value struct {
	node *yaml.Node
	// key is nil for an item of a list.
	key *yaml.Node
	at  *field.Path
	// goType is what the value is decoded into, or nil if the object has no place for it.
	goType reflect.Type
	// literal is the JSON of a scalar, or null for a value that has been refused. A list or an object has children instead.
	literal  []byte
	children []*value
}

// convert reports the mistakes that JSON could not show, and notes the line of each field.
func (d *decoder) convert(node *yaml.Node, at *field.Path, goType reflect.Type) *value {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	v := &value{node: yamltree.FollowAlias(node), at: at, goType: goType}
	switch {
	case d.aborted, yamltree.IsNull(v.node):
		v.literal = []byte("null")
	case goType == reflect.TypeFor[[]byte]() && v.node.Kind != yaml.ScalarNode:
		// JSON would take a list of numbers, and of nulls.
		d.fail(v.node, at, mismatch(v))
		v.literal = []byte("null")
	case v.node.Kind == yaml.MappingNode:
		d.convertObject(v)
	case v.node.Kind == yaml.SequenceNode:
		d.convertList(v)
	default:
		v.literal = d.convertScalar(v)
	}
	return v
}

func (d *decoder) convertObject(v *value) {
	fields := fieldsOf(v.goType)
	for _, entry := range d.entries(v.node, v.at) {
		at := v.at.Child(entry.key.Value)
		goType := fields[entry.key.Value]
		if kindOf(v.goType) == reflect.Map {
			at, goType = mapKeyPath(v.at, entry.key), v.goType.Elem()
		}
		child := d.convertChild(entry.value, at, goType, entry.key.Line)
		child.key = entry.key
		v.children = append(v.children, child)
	}
}

func (d *decoder) convertList(v *value) {
	var itemType reflect.Type
	if kindOf(v.goType) == reflect.Slice {
		itemType = v.goType.Elem()
	}
	for i, item := range v.node.Content {
		if itemType != nil && itemType.Kind() != reflect.String && yamltree.IsNull(item) {
			d.fail(item, v.at.Index(i), "is empty; fill it in or remove it")
		}
		v.children = append(v.children, d.convertChild(item, v.at.Index(i), itemType, item.Line))
	}
}

// convertChild does not look into a value that has no place: its path may hold a secret, and the decoder refuses it anyway.
func (d *decoder) convertChild(node *yaml.Node, at *field.Path, goType reflect.Type, line int) *value {
	if goType == nil {
		return &value{node: yamltree.FollowAlias(node), at: at, literal: []byte("null")}
	}
	d.lines[at.String()] = line
	return d.convert(node, at, goType)
}

// convertScalar goes by the field's type where YAML leaves a choice.
func (d *decoder) convertScalar(v *value) []byte {
	node, found := v.node, yamltree.Describe(v.node)
	number, whole := wholeNumber(node)
	var truth bool
	switch {
	case v.goType == reflect.TypeFor[resource.Quantity]() && quantity.Oversized(node.Value):
		d.fail(node, v.at, quantity.Remedy)
		return []byte("null")
	case whole:
		return strconv.AppendInt(nil, number, 10)
	case parsesItself(v.goType):
		return quote(node.Value)
	case found == "a number":
		return d.convertFraction(v)
	case (node.ShortTag() == "!!bool" || kindOf(v.goType) == reflect.Bool && node.Style == 0) && node.Decode(&truth) == nil:
		// For a boolean, Decode also knows yes, no, on and off, which Kubernetes accepts.
		return strconv.AppendBool(nil, truth)
	case node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str":
		d.fail(node, v.at, "starts with !, which YAML reads as a tag; put it in quotes")
		return []byte("null")
	}
	return quote(node.Value)
}

func (d *decoder) convertFraction(v *value) []byte {
	var fraction float64
	if v.node.Decode(&fraction) != nil || math.IsNaN(fraction) || math.IsInf(fraction, 0) {
		d.fail(v.node, v.at, mismatch(v))
		return []byte("null")
	}
	return strconv.AppendFloat(nil, fraction, 'e', -1, 64)
}

func wholeNumber(node *yaml.Node) (number int64, whole bool) {
	var fraction float64
	if yamltree.Describe(node) != "a number" || node.Decode(&number) != nil || node.Decode(&fraction) != nil {
		return 0, false
	}
	return number, float64(number) == fraction
}

func quote(text string) []byte {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	// Each < and & of a web page or a script would take six bytes.
	encoder.SetEscapeHTML(false)
	// A string always has a JSON form.
	_ = encoder.Encode(text)
	return bytes.TrimSpace(quoted.Bytes())
}

func (v *value) appendJSON(text []byte) []byte {
	if v.literal != nil {
		return append(text, v.literal...)
	}
	brackets := "[]"
	if v.node.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	text = append(text, brackets[0])
	for i, child := range v.children {
		if i > 0 {
			text = append(text, ',')
		}
		if child.key != nil {
			text = append(append(text, quote(child.key.Value)...), ':')
		}
		text = child.appendJSON(text)
	}
	return append(text, brackets[1])
}
