package yamltree

import (
	"strings"
	"testing"
)

func TestAnErrorNamesItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: b\n```\n":                  "remove the lines with ```",
		"/* one\ntwo */ {\"a\": // three\n1 2}": "line 3: invalid character '2'",
	} {
		if _, err := Parse([]byte(text), Limits{100, 100, 100}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
