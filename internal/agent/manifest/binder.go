package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/quantity"
	"berth/internal/spelling"
	"berth/internal/yamltree"
)

// binder fills Kubernetes types from a syntax tree. The usual route through JSON loses line numbers,
// quotes values in its errors, and stops at the first problem.
type binder struct {
	problems []yamltree.Problem
	// lines are those of the current object.
	lines   fieldLines
	aborted bool
}

func (b *binder) problem(line int, text string) {
	if b.aborted {
		return
	}
	if len(b.problems) == maxProblems {
		b.problems, b.aborted = append(b.problems, yamltree.Problem{Line: line, Text: "and more, from here on"}), true
		return
	}
	b.problems = append(b.problems, yamltree.Problem{Line: line, Text: abridge(text)})
}

// abridge drops the middle of a text that quotes a huge value, as the field comes first and the remedy last.
func abridge(text string) string {
	if len(text) <= maxProblemBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxProblemBytes/2]+"…"+text[len(text)-maxProblemBytes/2:], "")
}

func (b *binder) fail(node *yaml.Node, at *field.Path, text string) {
	if at != nil {
		text = at.String() + ": " + text
	}
	b.problem(node.Line, text)
}

func (b *binder) abort(node *yaml.Node, text string) {
	b.problem(node.Line, text)
	b.aborted = true
}

// decode fills target and reports whether that went without a problem.
func (b *binder) decode(node *yaml.Node, target reflect.Value) bool {
	before := len(b.problems)
	b.bind(node, nil, target)
	return len(b.problems) == before && !b.aborted
}

func (b *binder) bind(node *yaml.Node, at *field.Path, target reflect.Value) {
	node = yamltree.FollowAlias(node)
	if b.aborted || yamltree.IsNull(node) {
		return
	}
	switch target.Type() {
	case reflect.TypeFor[*yaml.Node]():
		target.Set(reflect.ValueOf(node))
		return
	case reflect.TypeFor[*metav1.FieldsV1]():
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if custom, ok := reflect.TypeAssert[json.Unmarshaler](target.Addr()); ok {
		b.bindCustom(node, at, custom)
		return
	}
	switch {
	case target.Kind() == reflect.Struct, target.Kind() == reflect.Map:
		b.bindObject(node, at, target)
	case target.Kind() == reflect.Slice && target.Type() != reflect.TypeFor[[]byte]():
		b.bindList(node, at, target)
	default:
		b.bindScalar(node, at, target)
	}
}

func (b *binder) bindList(node *yaml.Node, at *field.Path, target reflect.Value) {
	if node.Kind != yaml.SequenceNode {
		b.fail(node, at, "expected a list, found "+yamltree.Describe(node))
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, 0))
	for i, item := range node.Content {
		// Growing as we go keeps a huge list of mistakes from being allocated.
		if b.aborted {
			return
		}
		if yamltree.IsNull(item) && target.Type().Elem().Kind() != reflect.String {
			b.fail(item, at.Index(i), "is empty; fill it in or remove it")
			continue
		}
		b.lines[at.Index(i).String()] = item.Line
		value := reflect.New(target.Type().Elem()).Elem()
		b.bind(item, at.Index(i), value)
		target.Set(reflect.Append(target, value))
	}
}

func (b *binder) bindObject(node *yaml.Node, at *field.Path, target reflect.Value) {
	if node.Kind != yaml.MappingNode {
		b.fail(node, at, "expected an object with fields, found "+yamltree.Describe(node))
		return
	}
	if target.Kind() == reflect.Map {
		target.Set(reflect.MakeMap(target.Type()))
		for _, entry := range b.entries(node, at) {
			// With the space missing after its colon, a key holds its value too, which must not be quoted.
			shown, _, _ := strings.Cut(entry.key.Value, ":")
			at, value := at.Key(shown), reflect.New(target.Type().Elem()).Elem()
			b.lines[at.String()] = entry.key.Line
			b.bind(entry.value, at, value)
			target.SetMapIndex(reflect.ValueOf(entry.key.Value).Convert(target.Type().Key()), value)
		}
		return
	}
	members := map[string]reflect.Value{}
	collectMembers(target, members)
	for _, entry := range b.entries(node, at) {
		if member, known := members[entry.key.Value]; known {
			at := at.Child(entry.key.Value)
			b.lines[at.String()] = entry.key.Line
			b.bind(entry.value, at, member)
		} else if node.Style&yaml.FlowStyle != 0 && yamltree.IsNull(entry.value) && entry.value.Value == "" {
			// The rest of a value after a comma, as in {value: hunter,2}, arrives as a key. It may be a secret.
			b.fail(entry.key, at, "has text that is not a field; write name: value, and put a value that holds a comma in quotes")
		} else if spelling.IsName(entry.key.Value) {
			b.fail(entry.key, at.Child(entry.key.Value), "unknown field; "+spelling.Suggest(entry.key.Value, slices.Collect(maps.Keys(members)), "check its spelling and indentation"))
		} else {
			// Text such as value:hunter2, without the space, arrives as a key. It must not be quoted.
			b.fail(entry.key, at, "has a key that is not a field name; write each field as name: value, with a space")
		}
	}
}

func collectMembers(target reflect.Value, members map[string]reflect.Value) {
	for member, value := range target.Fields() {
		name, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" && member.Anonymous {
			collectMembers(value, members)
		} else if name != "" && name != "-" {
			members[name] = value
		}
	}
}

type entry struct {
	key, value *yaml.Node
}

// entries lists a mapping's keys with merges (<<) applied. A key written out wins over a merged one.
func (b *binder) entries(node *yaml.Node, at *field.Path) []entry {
	var entries []entry
	var merged []*yaml.Node
	firstLine := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := yamltree.FollowAlias(node.Content[i]), node.Content[i+1]
		line, repeated := firstLine[key.Value]
		switch {
		case b.aborted:
			return nil
		case key.Kind != yaml.ScalarNode:
			b.fail(key, at, "has "+yamltree.Describe(key)+" as a key; is a template such as {{ name }} left unfilled?")
		case key.ShortTag() == "!!merge" && yamltree.FollowAlias(value).Kind == yaml.SequenceNode:
			merged = append(merged, yamltree.FollowAlias(value).Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			b.fail(key, at.Child(key.Value), fmt.Sprintf("is already set on line %d; remove one, or put --- between two objects", line))
		default:
			firstLine[key.Value] = key.Line
			entries = append(entries, entry{key, value})
		}
	}
	for _, source := range merged {
		if source = yamltree.FollowAlias(source); source.Kind != yaml.MappingNode {
			b.fail(source, at, "<< can merge only objects, found "+yamltree.Describe(source))
		} else {
			for _, entry := range b.entries(source, at) {
				if _, overridden := firstLine[entry.key.Value]; !overridden {
					firstLine[entry.key.Value] = entry.key.Line
					entries = append(entries, entry)
				}
			}
		}
	}
	return entries
}

func (b *binder) bindScalar(node *yaml.Node, at *field.Path, target reflect.Value) {
	found := yamltree.Describe(node)
	switch target.Kind() {
	case reflect.Bool:
		// Decode also knows yes, no, on and off, which Kubernetes accepts.
		var value bool
		if node.Style != 0 || node.Decode(&value) != nil {
			b.fail(node, at, "expected true or false without quotes, found "+found)
		}
		target.SetBool(value)
	case reflect.Int32, reflect.Int64:
		value, whole := wholeNumber(node)
		if !whole || target.OverflowInt(value) {
			b.fail(node, at, fmt.Sprintf("expected a whole number of at most %d bits without quotes, found %s", target.Type().Bits(), found))
		}
		target.SetInt(value)
	default:
		b.bindText(node, at, target)
	}
}

func (b *binder) bindText(node *yaml.Node, at *field.Path, target reflect.Value) {
	switch found := yamltree.Describe(node); {
	case found != "text":
		b.fail(node, at, "expected text, found "+found+"; put it in quotes")
	case node.Style&yaml.TaggedStyle != 0 && node.ShortTag() != "!!str":
		b.fail(node, at, "starts with !, which YAML reads as a tag; put it in quotes")
	case target.Kind() == reflect.String:
		target.SetString(node.Value)
	default:
		decoded, err := base64.StdEncoding.DecodeString(node.Value)
		if err != nil {
			b.fail(node, at, "is not valid base64; encode it, or use a field that takes plain text")
		}
		target.SetBytes(decoded)
	}
}

func wholeNumber(node *yaml.Node) (value int64, whole bool) {
	var fraction float64
	if yamltree.Describe(node) != "a number" || node.Decode(&value) != nil || node.Decode(&fraction) != nil {
		return 0, false
	}
	return value, float64(value) == fraction
}

// bindCustom fills the types that parse themselves: quantities, ports and times.
func (b *binder) bindCustom(node *yaml.Node, at *field.Path, target json.Unmarshaler) {
	_, isQuantity := target.(*resource.Quantity)
	expected := "a whole number, a name or a time"
	if isQuantity {
		expected = "a quantity, such as 500m or 64Mi"
	}
	if isQuantity && quantity.Oversized(node.Value) {
		b.fail(node, at, quantity.Remedy)
		return
	}
	if node.Kind != yaml.ScalarNode {
		b.fail(node, at, "expected "+expected+", found "+yamltree.Describe(node))
		return
	}
	raw, err := json.Marshal(node.Value)
	if number, whole := wholeNumber(node); whole {
		raw, err = json.Marshal(number)
	}
	if err != nil || target.UnmarshalJSON(raw) != nil {
		b.fail(node, at, fmt.Sprintf("expected %s, found %q", expected, node.Value))
	}
}
