package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"berth/controlplane/internal/apiserver/registry"
	"berth/controlplane/internal/bootstrap/pki"
	"berth/controlplane/internal/storage/datadir"
	"berth/controlplane/internal/storage/etcd"
	"berth/internal/trust"
)

// logSpace is what etcd sets aside for its log.
const logSpace = 128 << 20

// Target is the data folder to restore to. For an external store, only the keys are restored.
type Target struct {
	Dir   datadir.Dir
	Store datadir.Store
}

// Restored says what a restore has done.
type Restored struct {
	// NewKeys means that the folder had no keys, or those of another cluster.
	NewKeys bool
	// OldStore and OldKeys are where they went, or "".
	OldStore, OldKeys string
}

// Check finds what speaks against a restore without changing anything, so the server may still be running.
func (f *File) Check(ctx context.Context, to Target) error {
	if to.Store == datadir.External && !f.HasKeys() {
		return fmt.Errorf("%s holds no keys; copy the folder keys from a server or from your backup", f.file.Name())
	}
	if to.Store == datadir.Embedded && to.Dir.Uses(datadir.External) {
		return fmt.Errorf("%s belongs to an external etcd; restore that with etcdutl and the keys with --keys-only, or name a new --data-dir", to.Dir)
	}
	if f.HasKeys() {
		if _, err := f.attachment.Keys.Parse(); err != nil {
			return fmt.Errorf("%s cannot be restored: %w", f.file.Name(), err)
		}
		return nil
	}
	keys, err := pki.Load(to.Dir.Keys())
	if err != nil {
		return fmt.Errorf("%s holds no keys, and is of no use without its cluster's: %w", f.file.Name(), err)
	}
	otherCA := f.attachment.CAHash != "" && f.attachment.CAHash != trust.Hash(keys.Authority.Certificate)
	if otherCA || f.secret != nil && !registry.OpensSecret(ctx, keys, f.secret.Key, f.secret.Value) {
		return fmt.Errorf("%s holds no keys, and those in %s are another cluster's, or older than its last rotation; replace them with the copy from your backup", f.file.Name(), to.Dir.Keys())
	}
	return nil
}

// Restore needs the server stopped. It makes all that is new before it moves anything, and deletes nothing.
func (f *File) Restore(ctx context.Context, to Target) (done Restored, err error) {
	dir := to.Dir
	lock, err := dir.Lock()
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := f.Check(ctx, to); err != nil {
		return done, err
	}
	wasEmbedded := dir.Uses(datadir.Embedded)
	store := to.Store
	if wasEmbedded {
		store = datadir.Embedded
	}
	if err := dir.Prepare(store); err != nil {
		return done, err
	}
	drafts := dir.Drafts()
	if err := errors.Join(os.RemoveAll(string(drafts)), os.Mkdir(string(drafts), 0o700)); err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(string(drafts))) }()
	// Keys that cannot be read are set aside like any others.
	present, _ := pki.Read(dir.Keys())
	_, damaged := present.Parse()
	done.NewKeys = f.HasKeys() && (damaged != nil || !present.SameCluster(f.attachment.Keys))
	if done.NewKeys {
		err = f.attachment.Keys.Write(drafts.Keys())
	} else if f.HasKeys() {
		err = f.addRotations(dir)
	}
	if err == nil && to.Store == datadir.Embedded {
		err = f.unpack(dir, drafts)
	}
	if err := errors.Join(err, ctx.Err()); err != nil {
		return done, fmt.Errorf("%s cannot be restored, and nothing has changed: %w", f.file.Name(), err)
	}
	done.OldStore, done.OldKeys, err = swap(to, done.NewKeys)
	if err == nil && to.Store == datadir.External && wasEmbedded {
		err = dir.ChangeToExternal()
	}
	return done, err
}

// addRotations takes none back, so later backups still open and what was revoked stays so.
func (f *File) addRotations(dir datadir.Dir) error {
	saved, err := f.attachment.Keys.Parse()
	if err != nil {
		return err
	}
	ring, err := pki.OpenKeyring(dir.Keys())
	if err != nil {
		return err
	}
	return ring.Add(saved.Rotations)
}

// unpack makes the new store among the drafts.
func (f *File) unpack(dir, drafts datadir.Dir) error {
	free, err := freeBytes(string(dir))
	if err != nil {
		return err
	}
	// etcd's library would crash on a full disk.
	if needed := 2*f.size + logSpace; free < needed {
		return fmt.Errorf("it takes %d MiB in %s, and %d are free", needed>>20, dir, free>>20)
	}
	// The folder's owner may not be able to open the original.
	readable, err := os.CreateTemp(string(drafts), "snapshot")
	if err != nil {
		return fmt.Errorf("copying the snapshot: %w", err)
	}
	_, err = io.Copy(readable, io.NewSectionReader(f.file, 0, f.size))
	if err := errors.Join(err, readable.Close()); err != nil {
		return err
	}
	// Without it, the clock still gives a revision that is high enough.
	highestSeen, _, _ := dir.Revision().Load()
	if err := etcd.Restore(readable.Name(), drafts.Etcd(), highestSeen); err != nil {
		return err
	}
	// With this file, a server refuses a folder that has no store, as it does for a moment of the swap.
	return dir.Revision().SaveDurably(highestSeen)
}
