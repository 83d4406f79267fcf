package podnet

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"berth/internal/agent/host/pathwatch"
)

// FollowConfiguration tells at first and after each change why there is no CNI configuration, or with nil that there is one, until ctx ends.
func (n *Network) FollowConfiguration(ctx context.Context, resync time.Duration, report func(missing error)) {
	watcher := pathwatch.New(n.options.Log, func(string) bool { return true })
	defer watcher.Close()
	// Only a process without a working directory fails here, and then still looks every resync.
	folder, _ := filepath.Abs(n.options.ConfDir)
	for {
		watcher.Directory(watcher.Follow(folder))
		watcher.DropUnused()
		report(n.MissingConfiguration())
		if !watcher.Wait(ctx, nil, resync) {
			return
		}
	}
}

// MissingConfiguration is for a node whose pods must not join a built-in network.
func (n *Network) MissingConfiguration() error {
	if !n.BuiltIn() {
		return nil
	}
	return fmt.Errorf("%s has no CNI configuration; install the cluster's CNI plugin, or set cluster-network to on", n.options.ConfDir)
}
