package localstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/statefile"
)

// Restore gives an entry's data to a claim, and returns where it now is. If the claim has a volume here, that
// volume's present data goes to the trash. Otherwise the entry is Incoming.
func (s Store) Restore(entry Entry, claim types.NamespacedName) (restored Entry, err error) {
	if entry.InPlace() && entry.State != Orphaned {
		return Entry{}, fmt.Errorf("volume %s still has its PersistentVolume; export it, or with the reclaim policy Retain delete that first", entry.Name)
	}
	err = s.locked(func() error {
		if err := s.checkIdle(entry); err != nil {
			return err
		}
		restored, err = s.give(entry, claim)
		return err
	})
	return restored, err
}

// give needs the store's lock.
func (s Store) give(entry Entry, claim types.NamespacedName) (Entry, error) {
	target, found, err := s.idleVolumeOf(claim, entry.Name)
	if err != nil {
		return Entry{}, err
	}
	if found {
		return target, s.replace(target, entry)
	}
	incoming := entryAt(s.incomingDir(claim))
	if entry.dir != incoming.dir {
		if err := s.moveIfIdle(incoming, s.trashDir(incoming.Name, Replaced)); err != nil {
			return Entry{}, err
		}
	}
	incoming.Record = entry.Record
	incoming.Namespace = claim.Namespace
	incoming.Claim = claim.Name
	incoming.State = Incoming
	if err := entry.recordFile().SaveDurably(incoming.Record); err != nil || entry.dir == incoming.dir {
		return incoming, err
	}
	return incoming, move(entry.dir, incoming.dir)
}

// idleVolumeOf finds the volume that a claim is bound to, or that a claim of the manifests would find again. It fails if that is in use.
func (s Store) idleVolumeOf(claim types.NamespacedName, except string) (volume Entry, found bool, err error) {
	all, err := s.Entries()
	all = slices.DeleteFunc(all, func(e Entry) bool { return e.ClaimName() != claim || e.Name == except })
	entries := slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return e.State != Bound && e.State != Pending })
	if len(entries) == 0 {
		entries = slices.DeleteFunc(all, func(e Entry) bool { return !e.InPlace() || !localpath.IsLocal(e.Name) })
	}
	switch {
	case err != nil || len(entries) == 0:
		return Entry{}, false, err
	case len(entries) > 1:
		return Entry{}, false, fmt.Errorf("both %s and %s were last bound to claim %s; start the agent, so that it learns which is now", entries[0].Name, entries[1].Name, claim)
	}
	return entries[0], true, s.checkIdle(entries[0])
}

// replace first gives the new data the name that the old is to have, and then swaps the two in one step.
func (s Store) replace(target, entry Entry) error {
	trash := Entry{dir: s.trashDir(target.Name, Replaced)}
	if err := move(entry.dir, trash.dir); err != nil {
		return err
	}
	if err := trash.recordFile().SaveDurably(target.Record); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, trash.dir, unix.AT_FDCWD, target.dir, unix.RENAME_EXCHANGE); err != nil {
		return fmt.Errorf("swapping the volume's data with %s: %w", trash.dir, err)
	}
	return errors.Join(statefile.Flush(s.Dir), statefile.Flush(filepath.Dir(trash.dir)))
}
