package localstore

import (
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/statefile"
)

// hostPathNote is an empty file for each PersistentVolume of the kind hostPath that a pod has had on this node.
func (s Store) hostPathNote(volume types.UID) string {
	return filepath.Join(s.Dir, "host-paths", filepath.Base(string(volume)))
}

// HadHostPath reports whether NoteHostPath has been called, after which the path may hold data.
func (s Store) HadHostPath(volume types.UID) (bool, error) { return exists(s.hostPathNote(volume)) }

// NoteHostPath comes before a pod first gets the volume.
func (s Store) NoteHostPath(volume types.UID) error {
	return s.locked(func() error {
		note := s.hostPathNote(volume)
		if err := os.MkdirAll(filepath.Dir(note), 0o700); err != nil {
			return fmt.Errorf("noting that the volume has been used: %w", err)
		}
		return statefile.Write(note, nil)
	})
}
