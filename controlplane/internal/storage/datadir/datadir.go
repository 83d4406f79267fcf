// Package datadir knows the layout of the control plane's folder, and keeps a second server out of it.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/statefile"
)

// Store says where a folder's objects are kept.
type Store string

const (
	Embedded Store = "embedded"
	External Store = "external"
)

const layoutVersion = 1

type format struct {
	Layout int   `json:"layout"`
	Store  Store `json:"store"`
}

// Dir is the path of a data folder.
type Dir string

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Keys is the folder with the CA and the key of the Secrets.
func (d Dir) Keys() string { return d.path("keys") }

// Etcd is the embedded etcd's folder.
func (d Dir) Etcd() string { return d.path("etcd") }

// Kubeconfig is the administrator's.
func (d Dir) Kubeconfig() string { return d.path("admin.kubeconfig") }

// AuditLog is the file of one for which no other is named.
func (d Dir) AuditLog() string { return d.path("audit.log") }

// Revision holds the highest revision of etcd that the server has seen.
func (d Dir) Revision() statefile.File[int64] {
	return statefile.File[int64]{Path: d.path("revision.json")}
}

// Address is a stored format.
type Address struct {
	URL string `json:"url"`
	// Changed is when it took the place of another. It is zero for the first.
	Changed time.Time `json:"changed,omitzero"`
}

// Address holds the URL that the server has last advertised.
func (d Dir) Address() statefile.File[Address] {
	return statefile.File[Address]{Path: d.path("address.json")}
}

// Drafts is where a restore makes the new keys and store.
func (d Dir) Drafts() Dir { return Dir(d.path("restore.new")) }

func (d Dir) format() statefile.File[format] {
	return statefile.File[format]{Path: d.path("format.json")}
}

// Uses reports whether the folder is known to belong to that kind of store.
func (d Dir) Uses(store Store) bool {
	stored, _, _ := d.format().Load()
	return stored.Store == store
}

// ChangeToExternal is for a folder whose embedded store has been set aside.
func (d Dir) ChangeToExternal() error {
	if err := d.format().SaveDurably(format{Layout: layoutVersion, Store: External}); err != nil {
		return err
	}
	return d.Revision().Remove()
}

// Lock makes the folder if need be, and holds it until the file is closed or the process ends.
func (d Dir) Lock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("%w; name a folder that you can write with --data-dir", err)
	}
	folder, err := os.Open(string(d))
	if err != nil {
		return nil, fmt.Errorf("locking the data folder: %w", err)
	}
	err = d.checkOwner(folder)
	if err == nil {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("another berth-controlplane already uses %s; stop it first, or name another --data-dir", d)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// checkOwner refuses a folder in which another user could swap the keys or the store.
func (d Dir) checkOwner(folder *os.File) error {
	info, err := folder.Stat()
	if err != nil {
		return fmt.Errorf("reading the data folder's owner: %w", err)
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d; run as that user, or change its owner", d, owner)
	}
	if info.Mode().Perm()&0o002 != 0 {
		return fmt.Errorf("every user can write to %s; run chmod 700 on it, or name another --data-dir", d)
	}
	return nil
}

// Prepare marks a new folder as a data folder, or checks that a used one fits this program and store.
func (d Dir) Prepare(store Store) error {
	file := d.format()
	stored, found, err := file.Load()
	switch {
	case err != nil:
		return err
	case !found:
		if err := d.checkUnused(); err != nil {
			return err
		}
		if err := file.Save(format{Layout: layoutVersion, Store: store}); err != nil {
			return err
		}
		return file.Sync()
	case stored.Layout != layoutVersion:
		return fmt.Errorf("%s has layout %d, and this program reads layout %d; run the release that wrote it", d, stored.Layout, layoutVersion)
	case stored.Store != store:
		// The other store would be empty, and that tells every node to stop its pods.
		return fmt.Errorf("%s belongs to an %s etcd; keep --etcd-servers as it was, or name a new --data-dir that holds a copy of %s", d, stored.Store, d.Keys())
	}
	return nil
}

// CheckEtcd refuses a folder that has lost its embedded etcd, as a new one would pass for an empty cluster.
func (d Dir) CheckEtcd() error {
	_, served, _ := d.Revision().Load()
	if _, err := os.Stat(filepath.Join(d.Etcd(), "member")); served && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the store in %s is gone; restore a snapshot, or delete %s to start with an empty cluster", d.Etcd(), d.Revision().Path)
	}
	return nil
}

func (d Dir) checkUnused() error {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return fmt.Errorf("listing the data folder: %w", err)
	}
	for _, entry := range entries {
		if !slices.Contains([]string{"keys", "lost+found", "format.json.new"}, entry.Name()) {
			return fmt.Errorf("%s holds %s but is no data folder; name a new or empty one with --data-dir", d, entry.Name())
		}
	}
	return nil
}

// MakePrivate makes a folder that only its owner can enter, or makes it so.
func MakePrivate(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return fmt.Errorf("making a private folder: %w", err)
	}
	if err := os.Chmod(path, 0o700); err != nil {
		return fmt.Errorf("making a folder private: %w", err)
	}
	return nil
}
