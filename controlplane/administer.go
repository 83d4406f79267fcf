package controlplane

import (
	"errors"
	"fmt"
	"os"

	"berth/controlplane/internal/admin"
	"berth/controlplane/internal/datadir"
	"berth/controlplane/internal/etcd"
	"berth/controlplane/internal/pki"
)

// Admin manages the tokens, claims and snapshots of a running server.
type Admin = admin.Client

// NewAdmin finds the server by its data folder.
func NewAdmin(dataDir string) (Admin, error) {
	return admin.NewClient(datadir.Dir(dataDir).Kubeconfig())
}

// KeysFolder is what has to be backed up beside the snapshots.
func KeysFolder(dataDir string) string { return datadir.Dir(dataDir).Keys() }

// Restore puts a snapshot into the embedded etcd of a stopped server. It returns where the old store went, if there was one.
func Restore(dataDir, snapshot string) (replaced string, err error) {
	dir := datadir.Dir(dataDir)
	if _, err := os.Stat(snapshot); err != nil {
		return "", err
	}
	if _, err := pki.Load(dir.Keys()); err != nil {
		return "", fmt.Errorf("a snapshot is of no use without its cluster's keys: %w", err)
	}
	lock, err := dir.Lock()
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := dir.Prepare(datadir.Embedded); err != nil {
		return "", err
	}
	// Without it, the clock still gives a revision that is high enough.
	highestSeen, _, _ := dir.Revision().Load()
	return etcd.Restore(snapshot, dir.Etcd(), highestSeen)
}
