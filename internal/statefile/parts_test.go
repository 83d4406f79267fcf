package statefile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestOnlyALargePartThatHasChangedIsWritten(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file := File[[]Part[[]string]]{Path: filepath.Join(t.TempDir(), "all.json")}
	parts := PartsOf[string](file.Path)
	// save stores each word so many times, checks what a new run would read, and returns the parts' files.
	save := func(words ...string) []string {
		t.Helper()
		var index []Part[[]string]
		for _, word := range words {
			part, err := Store(parts, word, slices.Repeat([]string{word}, 100))
			must(err)
			index = append(index, part)
		}
		must(parts.Flush())
		must(file.SaveDurably(index))
		parts.Prune()
		loaded, _, err := file.Load()
		must(err)
		for i, word := range words {
			value, err := Load(PartsOf[string](file.Path), loaded[i])
			must(err)
			if len(value) != 100 || value[99] != word {
				t.Fatalf("part %d reads as %v", i, value)
			}
		}
		names, err := filepath.Glob(parts.dir + "/*")
		must(err)
		return names
	}
	large, other := strings.Repeat("x", 100), strings.Repeat("y", 100)
	first := save("small", large)
	if again := save("changed", large); len(first) != 1 || !slices.Equal(first, again) {
		t.Errorf("the parts were %v, and after a small change %v", first, again)
	}
	replaced := save(other)
	if len(replaced) != 1 || replaced[0] == first[0] {
		t.Errorf("the parts were %v, and after a large change %v", first, replaced)
	}

	must(os.Remove(replaced[0]))
	loaded, _, err := file.Load()
	must(err)
	if _, err := Load(parts, loaded[0]); err == nil {
		t.Error("a lost part reads as empty")
	}
	save(other)
	must(RemoveWithParts(file.Path))
	if left, _ := os.ReadDir(filepath.Dir(file.Path)); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
