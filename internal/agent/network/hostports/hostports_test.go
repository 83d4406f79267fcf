package hostports

import (
	"testing"

	"berth/internal/statefile/statefiletest"
)

// One rule that the kernel refuses would close the ports of all pods.
func FuzzForwardings(f *testing.F) {
	folder := Folder{Path: f.TempDir()}
	statefiletest.Fuzz(f, "/run/berth/ports/*.json", folder.file("pod"), func(t testing.TB) {
		all, err := folder.read("")
		if err != nil {
			t.Fatal(err)
		}
		for _, one := range all {
			if !one.From.Addr().Is4() || !one.To.Addr().Is4() || len(one.rules(nil)) == 0 {
				t.Errorf("%+v makes no IPv4 rule", one)
			}
		}
	})
}
