package apisource

import (
	"log/slog"
	"os"
	"testing"

	"berth/internal/agent/apiclient"
	"berth/internal/statefile/statefiletest"
)

// fixtureNode is the node's name in the fixtures.
const fixtureNode = "test-host"

func FuzzAssignedPods(f *testing.F) {
	stateDir := f.TempDir()
	statefiletest.Fuzz(f, "/var/lib/berth/sources/api.json", cacheFile(stateDir), func(t testing.TB) {
		source := New(Options{Client: &apiclient.Client{}, Cache: true}, fixtureNode, stateDir, slog.New(slog.DiscardHandler), nil)
		source.failed(os.ErrDeadlineExceeded)
		if source.refresh(t.Context()).NotSynced == nil {
			t.Error("a source that was never read would remove pods")
		}
	})
}
