package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// jsonParser builds the same trees as the YAML parser, whose reader then need not tell them apart.
type jsonParser struct {
	decoder *json.Decoder
	text    []byte
	limits  Limits
	// line is the line number at offset.
	line, offset int
	values       int
}

// ParseJSON is Parse for a text that can only be JSON, in UTF-8.
func ParseJSON(text []byte, limits Limits) (Text, error) {
	p := &jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, limits: limits, line: 1}
	p.decoder.UseNumber()
	m := meter{limits: limits}
	var documents []*yaml.Node
	for end := len(bytes.TrimRight(text, " \t\r\n")); p.offset < end; {
		document, err := p.value(0)
		if err == nil {
			err = m.document(document)
		}
		switch {
		case IsPastLimit(err):
			return Text{}, err
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return Text{}, Problem{Line: p.line, Text: "the text ends too early (not valid JSON)"}
		case err != nil:
			return Text{}, Problem{Line: p.line, Text: err.Error() + " (not valid JSON)"}
		}
		documents = append(documents, document)
	}
	return Text{documents, m.size}, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	end := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:end], []byte("\n"))
	p.offset = end
	return token, err //nolint:wrapcheck // ParseJSON puts the decoder's words in a Problem.
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, tooDeep(p.line)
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
		if startsValue(node, len(node.Content)) {
			p.values++
		}
		if p.values > p.limits.Values {
			return pastLimit(p.line, "more than the limit of %d values; split it", p.limits.Values)
		}
		child, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := p.token()
	return err
}
