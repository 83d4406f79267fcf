package cli

import (
	"strings"
	"unicode"
)

// OneLine keeps a text that came from a file or a daemon from starting a line or steering the terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
