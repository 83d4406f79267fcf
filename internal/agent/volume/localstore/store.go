// Package localstore keeps the folders of local-path volumes, with their trash. The agent and its commands both use it.
//
// Data changes its place only by one rename, so a crash at any point leaves it whole, under a name that says what it is.
package localstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"berth/internal/agent/volume"
	"berth/internal/api/localpath"
	"berth/internal/statefile"
)

// The folders of the store that are no volumes.
const (
	trashName    = "trash"
	incomingName = "incoming"
	// scratchName holds what is half made or half removed.
	scratchName = "scratch"
)

// Store is the folder of --volumes-dir. It need not exist.
type Store struct {
	Dir string
	// Pods tells which volumes are in use.
	Pods volume.Layout
}

var errBusy = errors.New("another command has it open")

// lockDir returns errBusy in place of waiting, if how has LOCK_NB.
func lockDir(path string, how int) (unlock func(), err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening a folder to lock it: %w", err)
	}
	unlock = func() { _ = dir.Close() }
	err = unix.Flock(int(dir.Fd()), how)
	if err == nil {
		return unlock, nil
	}
	unlock()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errBusy
	}
	return nil, fmt.Errorf("locking %s: %w", path, err)
}

// locked is for short changes. Nothing is renamed, and no pod gets a volume, without it.
func (s Store) locked(change func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return fmt.Errorf("making the folder for volumes: %w", err)
	}
	unlock, err := lockDir(s.Dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	return change()
}

// move outlasts a power cut, and never replaces anything.
func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return fmt.Errorf("making a place for the volume: %w", err)
	}
	// A folder that holds a volume is never empty, so the kernel refuses to replace one.
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("moving the volume: %w", err)
	}
	return errors.Join(statefile.Flush(filepath.Dir(to)), statefile.Flush(filepath.Dir(from)))
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for the volume: %w", err)
	}
	return true, nil
}

// ErrInUse means that a pod has the volume.
var ErrInUse = errors.New("is in use")

func (s Store) checkNoPodUses(entry Entry) error {
	uses, err := s.Pods.Uses()
	for _, use := range uses {
		if use.Path == entry.Data() {
			how := "kubectl scale --replicas=0"
			if localpath.IsLocal(entry.Name) {
				how = "replicas: 0 in its manifest"
			}
			return fmt.Errorf("volume %s %w by pod %s; stop that first, as with %s", entry.Name, ErrInUse, use.Pod, how)
		}
	}
	return err
}

func checkNotExporting(entry Entry) error {
	unlock, err := lockDir(entry.dir, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, errBusy) {
		return fmt.Errorf("volume %s is being exported; wait for that to end", entry.Name)
	}
	if err == nil {
		unlock()
	}
	return err
}

// checkIdle comes before an entry is moved, under the lock.
func (s Store) checkIdle(entry Entry) error {
	if err := s.checkNoPodUses(entry); err != nil {
		return err
	}
	return checkNotExporting(entry)
}
