package localstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/volume/safefs"
)

// Trash moves an entry that is not in use to the trash. A missing one is a success.
func (s Store) Trash(entry Entry, cause Cause) error {
	if entry.State == InTrash {
		return nil
	}
	return s.locked(func() error { return s.moveIfIdle(entry, s.trashDir(entry.Name, cause)) })
}

func (s Store) trashDir(name string, cause Cause) string {
	return filepath.Join(s.Dir, trashName, Trashed{Volume: name, At: time.Now(), Cause: cause}.folder())
}

func (s Store) moveIfIdle(entry Entry, to string) error {
	if present, err := exists(entry.dir); !present {
		return err
	}
	if err := s.checkIdle(entry); err != nil {
		return err
	}
	return move(entry.dir, to)
}

// Untrash puts back the data of a volume whose claim is there again.
func (s Store) Untrash(name string, record Record) error {
	return s.locked(func() error { return s.bringIn(name, record) })
}

// Discard gives up an entry for good. Sweep frees its space.
func (s Store) Discard(entry Entry) error {
	return s.locked(func() error { return s.moveIfIdle(entry, s.newScratchDir()) })
}

func (s Store) newScratchDir() string { return filepath.Join(s.Dir, scratchName, rand.Text()) }

// newDraft needs the store's lock. Sweep leaves the draft alone until unlock is called.
func (s Store) newDraft() (draft Entry, unlock func(), err error) {
	draft = Entry{dir: s.newScratchDir()}
	// As with an emptyDir, any user can write. The folders above keep the machine's users out.
	if err := errors.Join(os.MkdirAll(draft.Data(), 0o700), os.Chmod(draft.Data(), 0o777)); err != nil {
		return draft, nil, fmt.Errorf("making the volume's folder: %w", err)
	}
	unlock, err = lockDir(draft.dir, unix.LOCK_EX)
	return draft, unlock, err
}

// Sweep removes what has been discarded, and what a crash has left half made. It can take long, and holds nothing up.
func (s Store) Sweep() error {
	scratch := filepath.Join(s.Dir, scratchName)
	folders, err := os.ReadDir(scratch)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, folder := range folders {
		errs = append(errs, s.sweep(Entry{dir: filepath.Join(scratch, folder.Name())}))
	}
	return errors.Join(errs...)
}

func (s Store) sweep(entry Entry) error {
	var unlock func()
	err := s.locked(func() (err error) {
		unlock, err = lockDir(entry.dir, unix.LOCK_EX|unix.LOCK_NB)
		return err
	})
	if errors.Is(err, errBusy) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(liftLimit(entry), safefs.RemoveAll(entry.dir))
}
