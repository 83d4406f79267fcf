// Package restore is the command that goes back to a backup: the store, the keys and the settings, around a stop of the service.
package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"berth/controlplane/internal/bootstrap/settings"
	"berth/controlplane/internal/storage/backup"
	"berth/controlplane/internal/storage/datadir"
)

// Request says what to restore, and where.
type Request struct {
	File, DataDir, ConfigFile string
	// KeysOnly is for a server on an external etcd.
	KeysOnly bool
}

func (r Request) target() backup.Target {
	if r.KeysOnly {
		return backup.Target{Dir: datadir.Dir(r.DataDir), Store: datadir.External}
	}
	return backup.Target{Dir: datadir.Dir(r.DataDir), Store: datadir.Embedded}
}

// Run restores a backup, and tells the user what it has done. If the service runs on the data folder, it is stopped meanwhile.
func Run(ctx context.Context, r Request, out io.Writer) (err error) {
	file, err := backup.Open(r.File)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := file.Check(ctx, r.target()); err != nil {
		return err
	}
	if !serviceHolds(ctx, r.DataDir) {
		if err := restore(ctx, file, r, out); err != nil {
			return err
		}
		return report(out, "Start the server.")
	}
	// Neither a failure nor Ctrl-C leaves the service stopped.
	uninterrupted := context.WithoutCancel(ctx)
	if _, err := systemctl(uninterrupted, "stop"); err != nil {
		return err
	}
	restoreErr := restore(ctx, file, r, out)
	if _, err := systemctl(uninterrupted, "start"); err != nil || restoreErr != nil {
		return errors.Join(restoreErr, err)
	}
	return report(out, "The service runs again.")
}

func restore(ctx context.Context, file *backup.File, r Request, out io.Writer) error {
	var done backup.Restored
	err := asOwner(r.DataDir, func() (err error) {
		done, err = file.Restore(ctx, r.target())
		return err
	})
	if err != nil {
		return err
	}
	lines := []string{"Restored " + r.File + "."}
	if r.KeysOnly {
		lines[0] = "Restored the keys of " + r.File + ", for an external etcd."
	}
	if done.OldStore != "" {
		lines = append(lines, "The old store is in "+done.OldStore+" until you delete it.")
	}
	if done.OldKeys != "" {
		lines = append(lines, "The old keys are in "+done.OldKeys+".")
	}
	if !file.HasKeys() {
		lines = append(lines, "The file holds no keys, so those in "+datadir.Dir(r.DataDir).Keys()+" stay. Nodes accept only their own cluster's.")
	}
	// Several servers each have their own address, so their settings stay.
	if r.KeysOnly {
		return report(out, lines...)
	}
	aboutSettings, err := settings.Restore(r.ConfigFile, file.Settings(), done.NewKeys)
	if aboutSettings != "" {
		lines = append(lines, aboutSettings)
	}
	return errors.Join(err, report(out, lines...))
}

func report(out io.Writer, lines ...string) error {
	if _, err := fmt.Fprintln(out, strings.Join(lines, "\n")); err != nil {
		return fmt.Errorf("printing the result: %w", err)
	}
	return nil
}

// asOwner lets root work for the user who owns the data folder, as the service's does.
// It is that user meanwhile, so that it leaves no file of root's there and follows no link of theirs as root.
func asOwner(dataDir string, work func() error) (err error) {
	info, err := os.Stat(dataDir)
	if err != nil || os.Geteuid() != 0 || info.Sys().(*syscall.Stat_t).Uid == 0 {
		return work()
	}
	owner := info.Sys().(*syscall.Stat_t)
	group := os.Getegid()
	defer func() { err = errors.Join(err, syscall.Seteuid(0), syscall.Setegid(group)) }()
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setegid(int(owner.Gid)), syscall.Seteuid(int(owner.Uid))); err != nil {
		return fmt.Errorf("cannot become the owner of %s: %w", dataDir, err)
	}
	err = work()
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("the owner of %s cannot use all that is in it; run chown -R %d:%d on it", dataDir, owner.Uid, owner.Gid)
	}
	return err
}
