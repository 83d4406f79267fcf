package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Parse returns one tree for each document that has content.
func Parse(data []byte) ([]*yaml.Node, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	// The parser builds its whole tree before any value is counted, at some 200 bytes each.
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("\n")) > MaxValues {
		return nil, fmt.Errorf("more than the limit of %d values, counted as lines and commas; split the manifest", MaxValues)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		documents, err := yamlDocuments(text)
		if err != nil {
			return nil, explainYAMLError(text, err)
		}
		return documents, nil
	}
	// The YAML parser rejects some JSON (escapes, several values in a row), and YAML too may start with a brace.
	documents, jsonErr := jsonDocuments(text)
	if jsonErr == nil {
		return documents, nil
	}
	if documents, err := yamlDocuments(text); err == nil {
		return documents, nil
	}
	return nil, jsonErr
}

func yamlDocuments(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && !IsNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
}

func explainYAMLError(text []byte, err error) error {
	line, cause := 0, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(cause, "line %d:", &line); scanErr == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	hint := ""
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The parser would quote the name, which is often an unquoted password that starts with a star.
		cause, hint = "a value starts with * but names no anchor", "; put it in quotes"
	case bytes.Contains(text, []byte("\n\t")):
		hint = "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte(":\u00A0")), bytes.Contains(text, []byte("\n\u00A0")):
		hint = "; replace the no-break spaces with plain ones"
	}
	return Problem{max(line, failingLine(text, err)), fmt.Sprintf("%s (not valid YAML%s)", cause, hint)}
}

// maxSearchedBytes bounds the cost of failingLine, which parses the text a dozen times or so.
const maxSearchedBytes = 256 << 10

// failingLine finds the first line by which the text gives this error, or returns 0.
// The parser itself names no line for some errors, and for others the start of the enclosing block.
func failingLine(text []byte, failure error) int {
	if len(text) > maxSearchedBytes {
		return 0
	}
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	return sort.Search(len(ends)-1, func(lines int) bool {
		_, err := yamlDocuments(text[:ends[lines]])
		return err != nil && err.Error() == failure.Error()
	})
}

// jsonParser builds the same trees as the YAML parser, so that one binder serves both.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	// line is the line number at offset.
	line, offset int
	values       int
}

func jsonDocuments(text []byte) ([]*yaml.Node, error) {
	p := &jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var documents []*yaml.Node
	for len(bytes.TrimSpace(text[p.offset:])) > 0 {
		document, err := p.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the text ends too early")
		}
		if err != nil {
			return nil, Problem{p.line, err.Error() + " (not valid JSON)"}
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token, err
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if p.values++; depth > MaxDepth || p.values > 2*MaxValues {
		return nil, errors.New("too many values, or nested too deeply")
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		return node, p.collection(node, token, depth)
	case string:
		node.Style, node.Value = yaml.DoubleQuotedStyle, token
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	case nil:
		node.Value = "null"
	}
	return node, nil
}

func (p *jsonParser) collection(node *yaml.Node, opening json.Delim, depth int) error {
	node.Kind = yaml.SequenceNode
	if opening == '{' {
		node.Kind = yaml.MappingNode
	}
	for p.decoder.More() {
		child, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := p.token()
	return err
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
