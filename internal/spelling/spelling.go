// Package spelling finds the name that someone meant.
package spelling

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

const maxName = 64

// Nearest returns the known name that is closest to unknown in any letter case, or "" if none is close.
func Nearest(unknown string, known []string) string {
	// The time for a distance grows with the square of the length.
	if len(unknown) > maxName {
		return ""
	}
	best, bestDistance := "", len(unknown)/4+2
	for _, name := range slices.Sorted(slices.Values(known)) {
		// The lengths alone rule out a huge text, whose distance would be slow to compute.
		if max(len(unknown)-len(name), len(name)-len(unknown)) >= bestDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(unknown), strings.ToLower(name)); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

// Suggest asks whether the nearest name was meant. If none is near, it gives the other remedy.
func Suggest(unknown string, known []string, otherwise string) string {
	if nearest := Nearest(unknown, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return otherwise
}

// IsName reports whether a key may be quoted. Text such as value:hunter2, without the space, arrives as a key too.
func IsName(key string) bool {
	return key != "" && utf8.RuneCountInString(key) <= maxName && !strings.ContainsFunc(key, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsNumber(r) && !strings.ContainsRune("_ -", r)
	})
}
