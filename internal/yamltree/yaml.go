package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// tagDirective declares a prefix, which the parser would copy into every value that uses it.
var tagDirective = regexp.MustCompile(`(^|[\n\r\x{85}\x{2028}\x{2029}\x{FEFF}])%TAG`)

// decodeYAML returns a Problem for a text that is past a limit, and otherwise the parser's own error.
func decodeYAML(text []byte, limits Limits) (Text, error) {
	if bytes.Contains(text, []byte("%TAG")) && tagDirective.Match(text) {
		return Text{}, Problem{Text: "has a %TAG directive; remove it"}
	}
	var documents []*yaml.Node
	m := meter{limits: limits}
	input := &gate{text: text, limit: 2 * limits.Values}
	for decoder := yaml.NewDecoder(input); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case input.closed():
			return Text{}, input.problem()
		case errors.Is(err, io.EOF):
			return Text{documents, m.size}, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
			return Text{}, tooDeep(input.line())
		case err != nil:
			return Text{}, err //nolint:wrapcheck // explainYAMLError reads the parser's own words.
		}
		for _, root := range document.Content {
			if err := m.document(root); err != nil {
				return Text{}, err
			}
			if !IsNull(root) {
				documents = append(documents, root)
			}
		}
		// What was punctuation within a text no longer counts.
		input.marks = m.size.Values
	}
}

// gate stops the parser before its tree outgrows the memory, as it builds a whole document before a value can be counted.
// Every value needs a mark of punctuation, and common styles need two at most.
type gate struct {
	text   []byte
	offset int
	// The parser keeps something of each comment until the text ends.
	marks, comments, limit int
}

func (g *gate) closed() bool { return g.marks+g.comments > g.limit }

func (g *gate) Read(buffer []byte) (int, error) {
	if g.offset == len(g.text) || g.closed() {
		return 0, io.EOF
	}
	count := copy(buffer, g.text[g.offset:])
	for _, character := range buffer[:count] {
		next := byte('\n')
		g.offset++
		if g.offset < len(g.text) {
			next = g.text[g.offset]
		}
		switch character {
		case ',', ':', '[', '{', '?':
			g.marks++
		case '-':
			// Some line breaks are not ASCII.
			if next <= ' ' || next >= utf8.RuneSelf {
				g.marks++
			}
		case '#':
			if next != '#' {
				g.comments++
			}
		}
	}
	return count, nil
}

func (g *gate) line() int { return 1 + bytes.Count(g.text[:max(g.offset-1, 0)], []byte("\n")) }

func (g *gate) problem() Problem {
	return pastLimit(g.line(), "more than the limit of %d YAML punctuation marks; split it, or write it as JSON", g.limit)
}

func explainYAMLError(text []byte, limits Limits, err error) error {
	if _, explained := errors.AsType[Problem](err); explained || err == nil {
		return err
	}
	line, cause := 0, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, scanErr := fmt.Sscanf(cause, "line %d:", &line); scanErr == nil {
		_, cause, _ = strings.Cut(cause, ": ")
	}
	hint := ""
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The parser would quote the name, which is often an unquoted password that starts with a star.
		cause, hint = "a value starts with * but names no anchor", "; put it in quotes"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		hint = "; remove the lines with ``` that came with it from a page"
	case bytes.Contains(text, []byte("\n\t")):
		hint = "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte(":\u00A0")), bytes.Contains(text, []byte("\n\u00A0")):
		hint = "; replace the no-break spaces with plain ones"
	}
	return Problem{Line: max(line, failingLine(text, limits, err)), Text: fmt.Sprintf("%s (not valid YAML%s)", cause, hint)}
}

// maxSearchedBytes bounds the cost of failingLine, which parses the text a dozen times or so.
const maxSearchedBytes = 128 << 10

// failingLine finds the first line by which the text gives this error, or returns 0.
// The parser itself names no line for some errors, and for others the start of the enclosing block.
func failingLine(text []byte, limits Limits, failure error) int {
	if len(text) > maxSearchedBytes {
		return 0
	}
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	return sort.Search(len(ends)-1, func(lines int) bool {
		_, err := decodeYAML(text[:ends[lines]], limits)
		return err != nil && err.Error() == failure.Error()
	})
}
