package statefile

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFile(t *testing.T) File[string] {
	return File[string]{Path: filepath.Join(t.TempDir(), "state.json")}
}

func expect(t *testing.T, file File[string], want string) {
	t.Helper()
	if got, found, err := file.Load(); got != want || found != (want != "") || err != nil {
		t.Errorf("Load = %q, %t, %v; want %q", got, found, err, want)
	}
}

func TestSaveLoadRemove(t *testing.T) {
	file := File[string]{Path: filepath.Join(t.TempDir(), "new", "state.json")}
	expect(t, file, "")
	must(t, file.Save("first and longer"))
	must(t, file.Save("second"))
	must(t, file.Sync())
	expect(t, file, "second")
	must(t, file.Remove())
	must(t, file.Remove())
	expect(t, file, "")
}

func TestTheStoredFormIsFixedAndPrivate(t *testing.T) {
	file := newFile(t)
	must(t, file.Save("value"))
	raw, err := os.ReadFile(file.Path)
	must(t, err)
	info, err := os.Stat(file.Path)
	must(t, err)
	if string(raw) != `{"version":1,"crc32":1380416492,"data":"value"}` || info.Mode().Perm() != 0o600 {
		t.Errorf("stored %s with mode %v", raw, info.Mode())
	}
}

func TestEachFileMigratesFromItsOwnVersion(t *testing.T) {
	appending := func(suffix string) Migration {
		return func(data json.RawMessage) (json.RawMessage, error) {
			var text string
			if err := json.Unmarshal(data, &text); err != nil {
				return nil, err
			}
			return json.Marshal(text + suffix)
		}
	}
	first := newFile(t)
	second := File[string]{Path: first.Path, Migrations: []Migration{appending("-2")}}
	third := File[string]{Path: first.Path, Migrations: []Migration{appending("-2"), appending("-3")}}

	must(t, first.Save("value"))
	expect(t, third, "value-2-3")
	expect(t, first, "value")
	must(t, second.Save("value"))
	expect(t, second, "value")
	expect(t, third, "value-3")
	if _, found, err := first.Load(); found || err == nil {
		t.Errorf("a file of a later version gave %t, %v", found, err)
	}

	must(t, File[int]{Path: first.Path}.Save(7))
	if _, found, err := third.Load(); found || err == nil || !strings.Contains(err.Error(), "from format version 1") {
		t.Errorf("a migration that fails gave %t, %v", found, err)
	}
}

func TestAnUnusableFileIsAnError(t *testing.T) {
	for raw, want := range map[string]string{
		``:                                   "is damaged",
		`{"version":1,"data":"va`:            "is damaged",
		`{"version":1,"data":7}`:             "is damaged",
		`{"version":1,"crc32":1,"data":"v"}`: "is damaged: its data does not match",
		`{"version":1}`:                      "is damaged",
		`{"data":"v"}`:                       "has format version 0",
		`{"version":2,"data":"v"}`:           "has format version 2",
	} {
		file := newFile(t)
		must(t, os.WriteFile(file.Path, []byte(raw), 0o600))
		if got, found, err := file.Load(); got != "" || found || err == nil || !strings.HasPrefix(err.Error(), file.Path+" "+want) {
			t.Errorf("%s: Load = %q, %t, %v; want %q", raw, got, found, err, want)
		}
	}
}

func FuzzADamagedFileLoadsWholeOrNotAtAll(f *testing.F) {
	const value = "2027-01-02T03:04:05Z"
	for at := range uint8(60) {
		f.Add(value, at, []byte("1"), false)
		f.Add(value, at, []byte{}, true)
	}
	f.Fuzz(func(t *testing.T, value string, at uint8, damage []byte, cut bool) {
		file, value := newFile(t), strings.ToValidUTF8(value, "")
		must(t, file.Save(value))
		raw, err := os.ReadFile(file.Path)
		must(t, err)
		// CRC-32 is sure to catch this many bytes in a row.
		start := int(at) % len(raw)
		copy(raw[start:], damage[:min(len(damage), 4)])
		if cut {
			raw = raw[:start]
		}
		must(t, file.Remove())
		must(t, os.WriteFile(file.Path, raw, 0o600))
		if got, found, err := file.Load(); err == nil && (!found || got != value) {
			t.Errorf("%q loads as %q, and was %q", raw, got, value)
		}
	})
}

func TestAnInterruptedSaveKeepsTheOldValue(t *testing.T) {
	file := newFile(t)
	must(t, file.Save("old"))
	must(t, os.WriteFile(draft(file.Path), []byte(`{"vers`), 0o600))
	expect(t, file, "old")
	must(t, file.Remove())
	if left, err := os.ReadDir(filepath.Dir(file.Path)); err != nil || len(left) > 0 {
		t.Errorf("Remove left %v, %v", left, err)
	}
}

func TestAReaderNeverSeesHalfAValue(t *testing.T) {
	file, value := newFile(t), strings.Repeat("x", 4096)
	must(t, file.Save(value))
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		for range 100 {
			expect(t, file, value)
		}
	})
	for range 100 {
		must(t, file.Save(value))
	}
}
