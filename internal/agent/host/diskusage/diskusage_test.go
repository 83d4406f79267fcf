package diskusage

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"
)

func TestAFileCountsOnceAndByItsBlocks(t *testing.T) {
	first, second, content := t.TempDir(), t.TempDir(), make([]byte, 2<<20)
	// Random bytes take their full size on a file system that compresses.
	_, err := rand.Read(content)
	err = errors.Join(err, os.WriteFile(first+"/data", content, 0o600), os.Link(first+"/data", second+"/link"),
		os.WriteFile(first+"/sparse", nil, 0o600), os.Truncate(first+"/sparse", 1<<30), os.Symlink(second, first+"/symlink"))
	for i := range 9 {
		err = errors.Join(err, os.Link(first+"/data", fmt.Sprint(first, "/link", i)))
	}
	if err != nil {
		t.Fatal(err)
	}
	var counter Counter
	for _, tree := range []struct {
		root              string
		mebibytes, inodes int64
	}{{first, 2, 4}, {second, 0, 1}, {first + "/absent", 0, 0}} {
		if got := counter.Measure(tree.root); got.Bytes>>20 != tree.mebibytes || got.Inodes != tree.inodes {
			t.Errorf("%s: got %+v, want %d MiB and %d inodes", tree.root, got, tree.mebibytes, tree.inodes)
		}
	}
}
