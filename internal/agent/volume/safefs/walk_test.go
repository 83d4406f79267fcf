package safefs

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAWalkIsNotLedOutOfItsFolder(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	err := errors.Join(os.MkdirAll(at("volume/folder/own"), 0o700), os.MkdirAll(at("node/foreign"), 0o700), os.Symlink(at("node"), at("volume/link")))
	if err != nil {
		t.Fatal(err)
	}
	var visited []string
	err = Walk(at("volume"), func(pinned string) error {
		path, err := os.Readlink(pinned)
		visited = append(visited, filepath.Base(path))
		if path == at("volume/folder") {
			// A container puts a link in the place of the folder that is being visited.
			return errors.Join(os.Rename(path, at("volume/moved")), os.Symlink(at("node"), path))
		}
		return err
	})
	slices.Sort(visited)
	if want := []string{"folder", "link", "own", "volume"}; err != nil || !slices.Equal(visited, want) {
		t.Errorf("visited %v, want %v: %v", visited, want, err)
	}
}
