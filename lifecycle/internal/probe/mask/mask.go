// Package mask takes known secrets out of text that a container has written.
package mask

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
)

// placeholder stands for what was taken out.
const placeholder = "[redacted]"

// minPart keeps a line such as "}" of a secret file from being taken out everywhere.
const minPart = 4

// Secrets are the texts to take out.
type Secrets []string

// Add adds a value as it is, line by line, and as base64, JSON and URLs spell it.
func (s *Secrets) Add(value string) {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return
	}
	// A string can always be encoded.
	quoted, _ := json.Marshal(trimmed)
	*s = append(*s, trimmed, string(quoted[1:len(quoted)-1]), url.QueryEscape(trimmed), base64.RawStdEncoding.EncodeToString([]byte(value)))
	for line := range strings.Lines(trimmed) {
		// In a file of settings, what follows the name may be printed alone.
		setting := line[strings.IndexAny(line, "=:")+1:]
		for _, part := range []string{strings.TrimSpace(line), strings.Trim(setting, " \t\r\n\"',")} {
			if len(part) >= minPart && part != trimmed {
				*s = append(*s, part)
			}
		}
	}
}

// Apply returns text without the secrets. If the text was cut short, the start of a secret at its end goes too.
func (s Secrets) Apply(text string, cut bool) string {
	hidden := make([]bool, len(text))
	for _, secret := range s {
		for start := 0; start < len(text); start++ {
			skipped := strings.IndexByte(text[start:], secret[0])
			if skipped < 0 {
				break
			}
			start += skipped
			if rest := text[start:]; strings.HasPrefix(rest, secret) || (cut && strings.HasPrefix(secret, rest)) {
				for i := range min(len(secret), len(rest)) {
					hidden[start+i] = true
				}
			}
		}
	}
	var clean strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			clean.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			clean.WriteString(placeholder)
		}
	}
	return clean.String()
}
