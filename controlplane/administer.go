package controlplane

import (
	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/storage/backup"
	"berth/controlplane/internal/storage/datadir"
)

// Admin manages the tokens and claims of a running server.
type Admin = admin.Client

// NewAdmin finds the server by its data folder.
func NewAdmin(dataDir string) (Admin, error) {
	return admin.NewClient(datadir.Dir(dataDir).Kubeconfig())
}

// KeysFolder is what a backup without keys cannot do without.
func KeysFolder(dataDir string) string { return datadir.Dir(dataDir).Keys() }

// The types of saving and restoring.
type (
	Backup        = backup.File
	BackupSource  = backup.Source
	RestoreTarget = backup.Target
	Restored      = backup.Restored
)

// NewBackupSource finds the running server by its data folder. The settings are saved along.
func NewBackupSource(dataDir, settings string, withoutKeys bool) BackupSource {
	return backup.Source{Dir: datadir.Dir(dataDir), Settings: settings, WithoutKeys: withoutKeys}
}

// OpenBackup checks that a file is a whole backup or snapshot.
func OpenBackup(path string) (*Backup, error) { return backup.Open(path) }

// NewRestoreTarget with keysOnly is for a server on an external etcd.
func NewRestoreTarget(dataDir string, keysOnly bool) RestoreTarget {
	if keysOnly {
		return backup.Target{Dir: datadir.Dir(dataDir), Store: datadir.External}
	}
	return backup.Target{Dir: datadir.Dir(dataDir), Store: datadir.Embedded}
}
