package safefs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, nil, 0o600))
}

func expectGone(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s is still there: %v", path, err)
	}
}

func TestRemoveAllRemovesEveryKindOfEntry(t *testing.T) {
	tree := filepath.Join(t.TempDir(), "tree")
	create(t, tree+"/a/b/.hidden")
	must(t, os.Mkdir(tree+"/empty", 0))
	must(t, unix.Mkfifo(tree+"/fifo", 0o600))
	must(t, os.Symlink("loop", tree+"/loop"))
	// More than one read of the folder returns.
	for i := range 1100 {
		create(t, tree+"/many/"+strconv.Itoa(i))
	}
	must(t, RemoveAll(tree))
	expectGone(t, tree)
	must(t, RemoveAll(tree))
	must(t, RemoveAll(tree+"/without/parent"))
}

func TestRemoveAllFollowsNoSymlink(t *testing.T) {
	root := t.TempDir()
	create(t, root+"/outside/data")
	create(t, root+"/tree/file")
	must(t, os.Symlink("../outside", root+"/tree/link"))
	must(t, os.Symlink("outside", root+"/link"))
	for _, path := range []string{root + "/tree", root + "/link"} {
		must(t, RemoveAll(path))
		expectGone(t, path)
	}
	_, err := os.Stat(root + "/outside/data")
	must(t, err)
}

func TestRemoveAllTakesATrailingSlash(t *testing.T) {
	tree := filepath.Join(t.TempDir(), "tree")
	create(t, tree+"/file")
	must(t, RemoveAll(tree+"/"))
	expectGone(t, tree)
}

func TestRemoveAllRefusesTheWorkingFolderAndItsParent(t *testing.T) {
	root := t.TempDir()
	create(t, root+"/work/file")
	t.Chdir(root + "/work")
	for _, path := range []string{"", ".", ".."} {
		if err := RemoveAll(path); !errors.Is(err, unix.EINVAL) {
			t.Errorf("RemoveAll(%q) = %v", path, err)
		}
	}
	_, err := os.Stat(root + "/work/file")
	must(t, err)
}
