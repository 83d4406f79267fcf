package localstore

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
)

// ErrMissing means that the store has no data for a volume.
var ErrMissing = errors.New("is missing")

// Open finds a volume, or puts in its place the data that waits for it. It calls hold while nothing can move the volume.
func (s Store) Open(name string, record Record, hold func(Entry) error) error {
	return s.locked(func() error {
		if err := s.bringIn(name, record); err != nil {
			return err
		}
		entry := entryAt(s.volumeDir(name))
		present, err := exists(entry.Data())
		if err != nil {
			return err
		}
		if !present {
			return fmt.Errorf("its folder %s %w", entry.Data(), ErrMissing)
		}
		if err := checkNotExporting(entry); err != nil {
			return err
		}
		// The volume's size is Update's to follow, as a pod knows only the one that it started with.
		updated := entry.Record
		updated.Labels = record.Labels
		entry, err = entry.withRecord(updated)
		if err != nil {
			return err
		}
		if err := s.limit(entry); err != nil {
			return err
		}
		return hold(entry)
	})
}

// bringIn does nothing for a volume that is in its place, or for which no data waits.
func (s Store) bringIn(name string, record Record) error {
	if present, err := exists(s.volumeDir(name)); present || err != nil {
		return err
	}
	entries, err := s.Entries()
	if err != nil {
		return err
	}
	waiting := slices.IndexFunc(entries, func(e Entry) bool {
		return e.dir == s.incomingDir(record.ClaimName()) || e.Trashed.Volume == name && e.Trashed.Cause == ClaimDeleted
	})
	if waiting < 0 {
		return nil
	}
	return s.place(entries[waiting], name, record)
}

func (s Store) place(entry Entry, name string, record Record) error {
	if err := checkNotExporting(entry); err != nil {
		return err
	}
	if err := entry.recordFile().SaveDurably(record); err != nil {
		return err
	}
	return move(entry.dir, s.volumeDir(name))
}

// Create makes an empty volume, unless there is one or data waits for it. Only the API server knows whether a volume is new.
func (s Store) Create(name string, record Record) error {
	return s.locked(func() error {
		if err := s.bringIn(name, record); err != nil {
			return err
		}
		if present, err := exists(s.volumeDir(name)); present || err != nil {
			return err
		}
		draft, unlock, err := s.newDraft()
		if err != nil {
			return err
		}
		unlock()
		return s.place(draft, name, record)
	})
}

// Update changes the record of a volume in its place, and its quota with it.
func (s Store) Update(name string, change func(*Record)) error {
	return s.locked(func() error {
		entry := entryAt(s.volumeDir(name))
		if present, err := exists(entry.dir); !present {
			return err
		}
		updated := entry.Record
		change(&updated)
		entry, err := entry.withRecord(updated)
		if err != nil {
			return err
		}
		if err := s.limit(entry); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

// withRecord writes only a record that differs, so that a pod starts on a full disk too.
func (e Entry) withRecord(record Record) (Entry, error) {
	if reflect.DeepEqual(e.Record, record) {
		return e, nil
	}
	e.Record = record
	return e, e.recordFile().SaveDurably(record)
}
