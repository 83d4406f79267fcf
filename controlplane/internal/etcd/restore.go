package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// minRevisionBump is more than a cluster writes between two snapshots.
const minRevisionBump = 1_000_000_000

// Restore replaces the embedded store with a snapshot, at a revision above any that clients have seen.
// It returns where the old store went, if there was one.
func Restore(file, dir string, highestSeen int64) (replaced string, err error) {
	manager := snapshot.NewV3(zap.NewNop())
	status, err := manager.Status(file)
	if err != nil {
		return "", fmt.Errorf("%s is no snapshot of etcd: %w", file, err)
	}
	// The clock keeps revisions rising when one snapshot is restored twice, on machines that know nothing of each other.
	now := time.Now()
	revision := max(now.UnixMicro(), max(status.Revision, highestSeen)+minRevisionBump)
	draft := dir + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return "", err
	}
	if err := manager.Restore(snapshot.RestoreConfig{
		SnapshotPath: file, OutputDataDir: draft, Name: memberName, PeerURLs: []string{peerURL}, InitialCluster: memberName + "=" + peerURL,
		RevisionBump: uint64(revision - status.Revision), MarkCompacted: true,
	}); err != nil {
		return "", errors.Join(fmt.Errorf("%s cannot be restored: %w", file, err), os.RemoveAll(draft))
	}
	replaced = dir + ".replaced-" + now.UTC().Format("20060102T150405.000")
	if err := os.Rename(dir, replaced); errors.Is(err, fs.ErrNotExist) {
		replaced = ""
	} else if err != nil {
		return "", err
	}
	return replaced, os.Rename(draft, dir)
}
