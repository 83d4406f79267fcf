// Package checkpoint stores in a pod's folder what neither the runtime nor the labels can hold.
package checkpoint

import (
	"fmt"

	"berth/internal/agent/volume"
	"berth/internal/statefile"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// Store holds one pod's record, and knows what the disk has of it. Only the pod's worker uses it.
type Store struct {
	// Record is the present one, which Save stores.
	Record plan.Record

	folder      volume.Folder
	savedRecord plan.Record
	savedRuns   []runtime.Container
}

// New reads nothing.
func New(folder volume.Folder) *Store { return &Store{folder: folder} }

func recordFile(folder volume.Folder) statefile.File[datedRecord] {
	return statefile.File[datedRecord]{Path: folder.StatePath()}
}

// Load leaves the record as it is if none is stored.
func (s *Store) Load() error {
	stored, found, err := recordFile(s.folder).Load()
	if err != nil {
		return fmt.Errorf("reading the pod's record: %w", err)
	}
	if found {
		s.Record = stored.readAt(readClocks())
		s.savedRecord = s.Record
	}
	return nil
}

// Save writes the record if it has changed.
func (s *Store) Save() error {
	if s.Record.Equal(s.savedRecord) {
		return nil
	}
	now, current := readClocks()
	if err := recordFile(s.folder).Save(dated(s.Record, now, current)); err != nil {
		return fmt.Errorf("writing the pod's record: %w", err)
	}
	s.savedRecord = s.Record
	return nil
}

// RemoveRecord lets a pod whose folder stays start afresh.
func RemoveRecord(folder volume.Folder) error {
	if err := recordFile(folder).Remove(); err != nil {
		return fmt.Errorf("removing the pod's record: %w", err)
	}
	return nil
}
