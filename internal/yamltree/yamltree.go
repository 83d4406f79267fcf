// Package yamltree parses YAML and JSON, as people save them, into trees that know their lines. Its errors quote no value.
package yamltree

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Problem is a mistake in a text. Line is 0 if it is not known.
type Problem struct {
	Line int
	Text string
	// PastLimit means that the text is too much, and may well be valid.
	PastLimit bool
}

func (p Problem) Error() string {
	if p.Line == 0 {
		return p.Text
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Text)
}

// Text is a parsed text that is within its limits, so a walk that follows its aliases ends soon.
type Text struct {
	// Documents are those that have content.
	Documents []*yaml.Node
	Size      Size
}

// Parse reads YAML, or JSON that may have comments. The caller limits the length of data.
func Parse(data []byte, limits Limits) (Text, error) { return parse(data, limits, true) }

// ParseYAML is for a text that a YAML parser will read next, to which /* begins no comment.
func ParseYAML(data []byte, limits Limits) (Text, error) { return parse(data, limits, false) }

func parse(data []byte, limits Limits, jsonComments bool) (Text, error) {
	text, err := toUTF8(data)
	if err != nil {
		return Text{}, err
	}
	if !jsonStart.Match(text) {
		parsed, err := decodeYAML(text, limits)
		return parsed, explainYAMLError(text, limits, err)
	}
	// The YAML parser rejects some JSON (escapes, several values in a row), and YAML too may start with a brace.
	parsed, jsonErr := ParseJSON(text, limits)
	if jsonComments && jsonErr != nil && !IsPastLimit(jsonErr) {
		parsed, jsonErr = ParseJSON(withoutComments(text), limits)
	}
	if jsonErr == nil || IsPastLimit(jsonErr) {
		return parsed, jsonErr
	}
	if parsed, err := decodeYAML(text, limits); err == nil || IsPastLimit(err) {
		return parsed, err
	}
	return Text{}, jsonErr
}

// FollowAlias returns the node that an alias stands for, and any other node itself.
func FollowAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// IsNull holds for null, and for a key with nothing after it.
func IsNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Describe names the type of a value without quoting it: it may be a secret.
func Describe(node *yaml.Node) string {
	switch node.ShortTag() {
	case "!!map":
		return "an object"
	case "!!seq":
		return "a list"
	case "!!int", "!!float":
		return "a number"
	case "!!bool":
		return "true or false"
	case "!!null":
		return "nothing"
	}
	return "text"
}
