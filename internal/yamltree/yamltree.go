// Package yamltree parses YAML and JSON, as people save them, into trees that know their lines. Its errors quote no value.
package yamltree

import "fmt"

// Limits on one text.
const (
	MaxValues = 500_000
	MaxDepth  = 64
)

// Problem is a mistake in a text. Line is 0 if it is not known.
type Problem struct {
	Line int
	Text string
}

func (p Problem) Error() string {
	if p.Line == 0 {
		return p.Text
	}
	return fmt.Sprintf("line %d: %s", p.Line, p.Text)
}
