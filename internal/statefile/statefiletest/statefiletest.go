// Package statefiletest tests the reader of a state file, on the files of every release and on damaged ones.
package statefiletest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"berth/internal/statefile"
)

var checksum = regexp.MustCompile(`^(\{"version":\d+,)"crc32":\d+,`)

// Editable returns a state file without its checksum.
func Editable(content string) string { return checksum.ReplaceAllString(content, "$1") }

// Captured returns the fixtures of docs/formats.md whose path within a machine's folder matches the pattern.
func Captured(t testing.TB, pattern string) (contents [][]byte) {
	t.Helper()
	for root, err := os.Getwd(); err == nil && root != "/" && contents == nil; root = filepath.Dir(root) {
		paths, _ := filepath.Glob(filepath.Join(root, "test/formats/testdata/v*/*", pattern))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			contents = append(contents, content)
		}
	}
	if contents == nil {
		t.Fatalf("no fixture matches %s", pattern)
	}
	return contents
}

// Fuzz is the body of a fuzz target for the file whose fixtures match the pattern, which is an absolute path.
// It writes each input to file, and calls use to do with it what the program does.
//
// A fixture must come through a load and a save whole. Anything that loads must be saved in a form that loads to the same.
func Fuzz[T any](f *testing.F, pattern string, file statefile.File[T], use func(testing.TB)) {
	if err := os.MkdirAll(filepath.Dir(file.Path), 0o700); err != nil {
		f.Fatal(err)
	}
	try := func(t testing.TB, input []byte) {
		if first := resave(t, file, input); first != nil && !bytes.Equal(resave(t, file, first), first) {
			t.Fatalf("this was saved, and does not load to the same: %s", first)
		}
		write(t, file.Path, input)
		use(t)
	}
	fixtures := Captured(f, filepath.Join("files", pattern))
	for i, fixture := range fixtures {
		// The checksum would keep every change from the code under test.
		fixtures[i] = []byte(Editable(string(fixture)))
		saved := resave(f, file, fixture)
		if saved == nil {
			f.Fatalf("this fixture does not load: %s", fixture)
		}
		// What a migration makes of an older version is for its own test to say.
		isCurrent := bytes.HasPrefix(fixture, fmt.Appendf(nil, `{"version":%d,`, file.Version()))
		if lost := Lost(fixtures[i], saved); isCurrent && len(lost) > 0 {
			f.Fatalf("today's type loses %v of %s", lost, fixture)
		}
		f.Add(fixtures[i])
		f.Add(fixture[:len(fixture)/2])
	}
	for _, input := range damaged(slices.MaxFunc(fixtures, func(a, b []byte) int { return len(a) - len(b) })) {
		try(f, input)
		if f.Failed() {
			f.Fatalf("the input was %s", input)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) { try(t, input) })
}

// resave returns nil for an input that does not load.
func resave[T any](t testing.TB, file statefile.File[T], input []byte) []byte {
	write(t, file.Path, input)
	value, found, err := file.Load()
	if found == (err != nil) {
		t.Fatalf("a file that is there must load or give an error, and gave %t, %v", found, err)
	}
	if !found {
		return nil
	}
	// Replacing a file would make some file systems flush it.
	if err := errors.Join(file.Remove(), file.Save(value)); err != nil {
		t.Fatalf("what was loaded cannot be saved: %v", err)
	}
	saved, err := os.ReadFile(file.Path)
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

func write(t testing.TB, path string, content []byte) {
	_ = os.Remove(path)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}
