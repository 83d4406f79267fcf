package clusternet

import (
	"log/slog"
	"path/filepath"
	"testing"

	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policies"
	"berth/internal/statefile/statefiletest"
)

func FuzzStored(f *testing.F) {
	options := Options{
		Node: "test-host", StatePath: filepath.Join(f.TempDir(), "network.json"), Network: &podnet.Network{}, Log: slog.New(slog.DiscardHandler),
		Policies: policies.New(policies.Options{}),
	}
	statefiletest.Fuzz(f, "/var/lib/berth/sources/network.json", stateFile(options.StatePath), func(t testing.TB) {
		m := New(options)
		m.cache.Track().Take(true)
		if p, _ := m.now(); p.liveServices || p.programmed {
			t.Errorf("what the disk had passes for current: %+v", p)
		}
	})
}
