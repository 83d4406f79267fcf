package controlplane

import (
	"context"
	"io"

	"berth/controlplane/internal/bootstrap/admin"
	"berth/controlplane/internal/bootstrap/restore"
	"berth/controlplane/internal/bootstrap/rotation"
	"berth/controlplane/internal/bootstrap/settings"
	"berth/controlplane/internal/bootstrap/users"
	"berth/controlplane/internal/storage/backup"
	"berth/controlplane/internal/storage/datadir"
)

// Admin manages the tokens, name bindings, users and keys of a running server.
type Admin = admin.Client

// These are the arguments of its methods.
type (
	User           = users.User
	Rotation       = rotation.Request
	RotationTarget = rotation.Target
)

// NewAdmin finds the server by its data folder.
func NewAdmin(dataDir string) (Admin, error) {
	return admin.NewClient(datadir.Dir(dataDir).Kubeconfig())
}

// KeysFolder is what a backup without keys cannot do without.
func KeysFolder(dataDir string) string { return datadir.Dir(dataDir).Keys() }

// BackupSource saves backups of a running server.
type BackupSource = backup.Source

// NewBackupSource finds the server by its data folder. The portable keys of its configuration file are saved along.
func NewBackupSource(dataDir, configFile string, withoutKeys bool) (BackupSource, error) {
	portable, err := settings.Portable(configFile)
	if err != nil {
		return BackupSource{}, err
	}
	return backup.Source{Dir: datadir.Dir(dataDir), Settings: portable, WithoutKeys: withoutKeys}, nil
}

// RestoreRequest says what to restore, and where.
type RestoreRequest = restore.Request

// Restore goes back to a backup, and tells the user what it has done.
func Restore(ctx context.Context, request RestoreRequest, out io.Writer) error {
	return restore.Run(ctx, request, out)
}
