package apiclient

import (
	"log/slog"
	"path/filepath"
	"slices"
	"testing"

	"berth/internal/statefile"
	"berth/internal/statefile/statefiletest"
)

func FuzzServers(f *testing.F) {
	file := statefile.File[[]string]{Path: filepath.Join(f.TempDir(), "servers.json")}
	statefiletest.Fuzz(f, "/var/lib/berth/servers.json", file, func(t testing.TB) {
		var client Client
		client.KeepServers(file, slog.New(slog.DiscardHandler))
		if hosts := client.servers.hosts(); len(hosts) > maxServers || slices.Contains(hosts, "") {
			t.Errorf("a failover would try %q", hosts)
		}
	})
}
