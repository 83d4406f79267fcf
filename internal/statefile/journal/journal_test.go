package journal

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// history writes changes, and returns the state and the file's length after each.
func history(t *testing.T, file *File) (states []map[string]json.RawMessage, lengths []int) {
	random := rand.New(rand.NewPCG(1, 2))
	state := map[string]json.RawMessage{"first": json.RawMessage(`"a\nb"`)}
	must(t, file.Rewrite(Change{Set: state}))
	for revision := range uint64(12) {
		states, lengths = append(states, maps.Clone(state)), append(lengths, file.size)
		set, deleted := fmt.Sprint(random.IntN(3)), fmt.Sprint(3+random.IntN(2))
		if random.IntN(2) == 0 {
			set, deleted = deleted, set
		}
		state[set] = json.RawMessage(fmt.Sprint(revision))
		delete(state, deleted)
		must(t, file.Append(Change{Revision: revision + 1, Set: map[string]json.RawMessage{set: state[set]}, Deleted: []string{deleted}}))
	}
	return append(states, state), append(lengths, file.size)
}

func TestAFileThatIsCutAnywhereHasItsLastWholeChange(t *testing.T) {
	file := &File{Path: filepath.Join(t.TempDir(), "journal")}
	states, lengths := history(t, file)
	revision := len(states) - 1
	for length := lengths[revision]; length >= lengths[0]; length-- {
		// A line is whole without its line end.
		if length < lengths[revision]-1 {
			revision--
		}
		must(t, os.Truncate(file.Path, int64(length)))
		got, found, err := Read(file.Path)
		if err != nil || !found || got.Revision != uint64(revision) || !reflect.DeepEqual(got.Set, states[revision]) {
			t.Fatalf("at length %d: got %+v (%v), want revision %d", length, got, err, revision)
		}
	}
	if !file.NeedsRewrite() {
		t.Error("a change would be added to a file that has been cut")
	}
}

func TestDamageIsReportedWithWhatComesBeforeIt(t *testing.T) {
	file := &File{Path: filepath.Join(t.TempDir(), "journal")}
	states, lengths := history(t, file)
	content, err := os.ReadFile(file.Path)
	must(t, err)
	content[lengths[3]+20]++
	must(t, os.WriteFile(file.Path, content, 0o600))
	got, _, err := Read(file.Path)
	if err == nil || !strings.Contains(err.Error(), "from line 5") || !reflect.DeepEqual(got.Set, states[3]) {
		t.Errorf("got %+v, %v", got, err)
	}

	later, err := Change{Version: version + 1, Set: states[0]}.line()
	must(t, err)
	must(t, os.WriteFile(file.Path, later, 0o600))
	if got, _, err := Read(file.Path); err == nil || len(got.Set) > 0 {
		t.Errorf("a later format gives %+v, %v", got, err)
	}
}

func TestAFileDoesNotGrowWithoutEnd(t *testing.T) {
	file := &File{Path: filepath.Join(t.TempDir(), "journal")}
	change := Change{Set: map[string]json.RawMessage{"one": json.RawMessage(`"` + strings.Repeat("x", slack/4) + `"`)}}
	must(t, file.Rewrite(change))
	appends := 0
	for ; !file.NeedsRewrite() && appends < 10; appends++ {
		must(t, file.Append(change))
	}
	if appends < 4 || appends > 6 {
		t.Errorf("it is written anew after %d changes", appends)
	}
}
