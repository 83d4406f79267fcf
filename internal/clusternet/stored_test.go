package clusternet

import (
	"log/slog"
	"path/filepath"
	"testing"

	"berth/internal/network"
	"berth/internal/statefile/statefiletest"
)

func FuzzStored(f *testing.F) {
	options := Options{
		Node: "test-host", StatePath: filepath.Join(f.TempDir(), "network.json"), Network: &network.Network{}, Changed: func() {}, Log: slog.New(slog.DiscardHandler),
	}
	statefiletest.Fuzz(f, "/var/lib/berth/sources/network.json", stateFile(options.StatePath), func(t testing.TB) {
		m := New(options)
		m.directory.TakeChanges(true)
		if p, _ := m.now(); p.liveServices || p.programmed {
			t.Errorf("what the disk had passes for current: %+v", p)
		}
	})
}
