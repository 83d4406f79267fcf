package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toUTF8 returns the text of a file without byte order marks. A file that has none must be UTF-8.
func toUTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("decoding the text: %w", err)
	}
	// The decoder replaces half a character. Such a file may still parse, and lack its last pods.
	if replacement := []byte("\uFFFD"); bytes.HasSuffix(text, replacement) && !bytes.HasSuffix(data, replacement) {
		return nil, errors.New("ends in the middle of a UTF-16 character; it may be half written")
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, Problem{Line: number, Text: "is not UTF-8 text, or UTF-16 with a byte order mark; save the file as UTF-8"}
		}
	}
	// Files that were joined with cat have a mark at the start of each part.
	return bytes.ReplaceAll(text, []byte("\n\uFEFF"), []byte("\n")), nil
}
