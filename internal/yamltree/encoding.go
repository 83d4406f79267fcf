package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// toUTF8 returns the text of a file in UTF-8, without byte order marks.
func toUTF8(data []byte) ([]byte, error) {
	if order, wide := utf16Order(data); wide {
		if len(data)%2 != 0 {
			return nil, errors.New("ends in the middle of a UTF-16 character; it may be half written")
		}
		var err error
		if data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("is not valid UTF-16: %w", err)
		}
	}
	// Files that were joined with cat have a mark at the start of each part.
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	data = bytes.ReplaceAll(data, []byte("\n\uFEFF"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, Problem{Line: number, Text: "is not UTF-8 or UTF-16 text; save the file as UTF-8"}
		}
	}
	return data, nil
}

// utf16Order recognises UTF-16 by its byte order mark, or by the zero half of a first ASCII character.
func utf16Order(data []byte) (order unicode.Endianness, wide bool) {
	switch {
	case len(data) < 2:
		return order, false
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return order, false
}
