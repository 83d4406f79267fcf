// Package yamltree parses YAML and JSON, as people save them, into trees that know their lines. Its errors quote no value.
package yamltree

import (
	"bytes"
	"fmt"

	"github.com/tidwall/jsonc"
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
func Parse(data []byte, limits Limits) (Text, error) {
	text, err := toUTF8(data)
	if err != nil {
		return Text{}, err
	}
	return parseJSONOrYAML(jsonc.ToJSON(text), text, limits)
}

// ParseYAML is for a text that a YAML parser will read next, to which /* begins no comment.
func ParseYAML(data []byte, limits Limits) (Text, error) {
	text, err := toUTF8(data)
	if err != nil {
		return Text{}, err
	}
	return parseJSONOrYAML(text, text, limits)
}

// parseJSONOrYAML chooses as kubectl does: a text that starts with a brace is JSON if it parses as that, and any other is YAML.
// The YAML parser would reject some JSON, such as the escape \/ and several values in a row.
func parseJSONOrYAML(asJSON, asYAML []byte, limits Limits) (Text, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(asJSON), []byte("{")) {
		parsed, err := decodeYAML(asYAML, limits)
		return parsed, explainYAMLError(asYAML, limits, err)
	}
	parsed, jsonErr := ParseJSON(asJSON, limits)
	if jsonErr == nil || IsPastLimit(jsonErr) {
		return parsed, jsonErr
	}
	if parsed, err := decodeYAML(asYAML, limits); err == nil || IsPastLimit(err) {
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
