package volume

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAnEmptiedFolderKeepsItsStateAlone(t *testing.T) {
	folder := Folder{dir: t.TempDir(), mounts: t.TempDir()}
	if err := errors.Join(os.MkdirAll(folder.path("volumes/data"), 0o700), os.WriteFile(folder.StatePath(), nil, 0o600),
		os.WriteFile(folder.KeptSpecPath(), nil, 0o600), folder.Empty(false)); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(folder.path("*")); !slices.Equal(left, []string{folder.StatePath()}) {
		t.Errorf("left: %v", left)
	}
}
