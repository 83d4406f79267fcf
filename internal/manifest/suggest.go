package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// suggest gives the remedy for an unknown field: the nearest known one, if any is near.
func suggest(unknown string, members map[string]reflect.Value) string {
	best, bestDistance := "", len(unknown)/4+2
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(unknown), strings.ToLower(name)); distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	if best == "" {
		return "check its spelling and indentation"
	}
	return fmt.Sprintf("did you mean %q?", best)
}
