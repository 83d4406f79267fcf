package yamltree

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"berth/internal/spelling"
)

// MaxDepth is how many lists and objects a value may lie in.
const MaxDepth = 64

// Size is how much a text holds, with its aliases expanded.
type Size struct {
	// Values counts each document, each item of a list, and each key with its value.
	Values int `json:"values"`
	// Bytes are those of all keys and scalars.
	Bytes int `json:"bytes"`
}

// Limits bound the memory and the time that a text can take. docs/limits.md states them.
type Limits struct {
	Values, Bytes int
	// Items are those of one list, or the keys of one object.
	Items int
}

// IsPastLimit tells a text that is too much from one that is wrong.
func IsPastLimit(err error) bool {
	problem, _ := errors.AsType[Problem](err)
	return problem.PastLimit
}

func pastLimit(line int, format string, limit int) Problem {
	return Problem{Line: line, Text: fmt.Sprintf(format, limit), PastLimit: true}
}

func tooDeep(line int) Problem {
	return pastLimit(line, "nested deeper than the limit of %d levels; check the brackets and the indentation", MaxDepth)
}

func startsValue(collection *yaml.Node, child int) bool {
	return collection.Kind == yaml.SequenceNode || child%2 == 0
}

// meter walks a tree as its reader will, through every alias, and gives up at the first limit.
type meter struct {
	limits Limits
	size   Size
	// way leads to the current node, and alias is the first one on it.
	way     []step
	alias   *yaml.Node
	aliased bool
}

type step struct {
	collection *yaml.Node
	child      int
}

func (m *meter) document(root *yaml.Node) error {
	m.size.Values++
	return m.walk(root)
}

func (m *meter) walk(node *yaml.Node) error {
	if node.Kind == yaml.AliasNode && m.alias == nil {
		m.alias, m.aliased = node, true
		defer func() { m.alias = nil }()
	}
	node = FollowAlias(node)
	m.size.Bytes += textSize(node.Value)
	if problem := m.check(node); problem.PastLimit {
		problem.Line, problem.Text = cmp.Or(m.alias, node).Line, m.field()+problem.Text
		return problem
	}
	for i, child := range node.Content {
		if startsValue(node, i) {
			m.size.Values++
		}
		m.way = append(m.way, step{node, i})
		if err := m.walk(child); err != nil {
			return err
		}
		m.way = m.way[:len(m.way)-1]
	}
	return nil
}

// textSize counts an unusual control character as the six bytes that it takes in JSON, through which all text is decoded.
func textSize(text string) int {
	size := len(text)
	for _, character := range []byte(text) {
		if character < ' ' && character != '\n' && character != '\r' && character != '\t' {
			size += len(`\u0000`) - 1
		}
	}
	return size
}

func (m *meter) check(node *yaml.Node) Problem {
	remedy := "; split it"
	if m.aliased {
		remedy = ", with aliases expanded; use fewer aliases, or split it"
	}
	switch {
	case len(m.way) > MaxDepth && m.alias != nil:
		return pastLimit(0, "nested deeper than the limit of %d levels, with aliases expanded; check that no alias lies within its own anchor", MaxDepth)
	case len(m.way) > MaxDepth:
		return tooDeep(0)
	case m.size.Values > m.limits.Values:
		return pastLimit(0, "more than the limit of %d values"+remedy, m.limits.Values)
	case m.size.Bytes > m.limits.Bytes:
		return pastLimit(0, "more than the limit of %d MiB of text"+remedy, m.limits.Bytes>>20)
	case node.Kind == yaml.SequenceNode && len(node.Content) > m.limits.Items:
		return pastLimit(0, "has more than the limit of %d items; shorten the list", m.limits.Items)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*m.limits.Items:
		return pastLimit(0, "has more than the limit of %d keys; split it", m.limits.Items)
	}
	return Problem{}
}

// field names the start of the way, up to a key that may hold a secret.
func (m *meter) field() string {
	const maxSteps = 6
	var path strings.Builder
	for _, s := range m.way[:min(len(m.way), maxSteps)] {
		if s.collection.Kind == yaml.SequenceNode {
			fmt.Fprintf(&path, "[%d]", s.child)
		} else if key := s.collection.Content[s.child&^1].Value; spelling.IsName(key) {
			path.WriteString("." + key)
		} else {
			break
		}
	}
	if path.Len() == 0 {
		return ""
	}
	return strings.TrimPrefix(path.String(), ".") + ": "
}
