package backup

import (
	"os"
	"path/filepath"
	"testing"

	"berth/controlplane/internal/storage/datadir"
)

func TestASwapThatFailsPutsEverythingBack(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	// The last move fails, as there is no new store.
	folders := []string{filepath.Join(dir.Etcd(), "old"), filepath.Join(dir.Keys(), "old"), filepath.Join(dir.Drafts().Keys(), "new")}
	for _, folder := range folders {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if _, _, err := swap(Target{Dir: dir, Store: datadir.Embedded}, true); err == nil {
		t.Fatal("the swap has succeeded")
	}
	for _, folder := range folders {
		if _, err := os.Stat(folder); err != nil {
			t.Error(err)
		}
	}
}
