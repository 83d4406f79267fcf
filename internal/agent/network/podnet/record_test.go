package podnet

import (
	"testing"

	"berth/internal/statefile/statefiletest"
)

// A pod whose record passed for missing would never be detached.
func FuzzRecord(f *testing.F) {
	n := &Network{options: Options{StateDir: f.TempDir()}}
	statefiletest.Fuzz(f, "/var/lib/cni/berth/*.json", n.file("pod"), func(t testing.TB) {
		if count, err := n.AttachedCount(); n.Lookup("pod") == nil || count != 1 {
			t.Errorf("the pod is not attached; the count is %d, %v", count, err)
		}
	})
}
