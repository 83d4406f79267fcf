package etcd

import (
	"fmt"
	"time"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// minRevisionBump is more than a cluster writes between two snapshots.
const minRevisionBump = 1_000_000_000

// Restore makes an embedded store in a new folder from a whole snapshot, at a revision above any that clients have seen.
func Restore(file, dir string, highestSeen int64) error {
	manager := snapshot.NewV3(zap.NewNop())
	status, err := manager.Status(file)
	if err != nil {
		return fmt.Errorf("reading the snapshot's revision: %w", err)
	}
	// The clock keeps revisions rising when one snapshot is restored twice, on machines that know nothing of each other.
	revision := max(time.Now().UnixMicro(), max(status.Revision, highestSeen)+minRevisionBump)
	err = manager.Restore(snapshot.RestoreConfig{
		SnapshotPath:   file,
		OutputDataDir:  dir,
		Name:           memberName,
		PeerURLs:       []string{peerURL},
		InitialCluster: memberName + "=" + peerURL,
		RevisionBump:   uint64(revision - status.Revision),
		MarkCompacted:  true,
	})
	if err != nil {
		return fmt.Errorf("unpacking the snapshot: %w", err)
	}
	return nil
}
