package localstore

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/statefile"
)

// State is how an entry stands.
type State string

// The first four are those of a volume in its place, by what the node has last heard of its PersistentVolume.
const (
	// Pending is a new folder of which the API server may not know yet. No pod has had it.
	Pending  State = "Pending"
	Bound    State = "Bound"
	Released State = "Released"
	// Orphaned has no PersistentVolume, as after the restore of an older snapshot.
	Orphaned State = "Orphaned"
	// Incoming waits for a claim of its name.
	Incoming State = "Incoming"
	InTrash  State = "Trash"
)

// Record describes a volume well enough to claim it again. It is a stored format.
type Record struct {
	Namespace    string                          `json:"namespace"`
	Claim        string                          `json:"claim"`
	Labels       map[string]string               `json:"labels,omitempty"`
	StorageClass string                          `json:"storageClass,omitempty"`
	AccessModes  []v1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
	Size         int64                           `json:"size"`
	State        State                           `json:"state,omitempty"`
}

// ClaimName is that of the last claim.
func (r Record) ClaimName() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Claim}
}

// Entry is one folder of the store.
type Entry struct {
	// Name is the folder's. For a volume in its place, that is the PersistentVolume's.
	Name string
	Record
	// Trashed is zero outside the trash.
	Trashed Trashed
	dir     string
}

// Data is the folder that pods mount.
func (e Entry) Data() string { return filepath.Join(e.dir, "data") }

// InPlace reports whether pods can mount the entry as it is.
func (e Entry) InPlace() bool { return e.State != Incoming && e.State != InTrash }

func (e Entry) recordFile() statefile.File[Record] {
	return statefile.File[Record]{Path: filepath.Join(e.dir, "volume.json")}
}

// entryAt takes a record that cannot be read as an empty one. The data must stay usable, and the API server has the facts.
func entryAt(dir string) Entry {
	entry := Entry{Name: filepath.Base(dir), dir: dir}
	entry.Record, _, _ = entry.recordFile().Load()
	if entry.State == "" {
		entry.State = Orphaned
	}
	return entry
}

func (s Store) volumeDir(name string) string { return filepath.Join(s.Dir, name) }

// incomingDir shortens the claim's name, which alone may be as long as a folder's can be.
func (s Store) incomingDir(claim types.NamespacedName) string {
	return filepath.Join(s.Dir, incomingName, fmt.Sprintf("%.100s_%.6x", claim.Name, sha256.Sum256([]byte(claim.String()))))
}

// Entries lists the volumes, then the incoming data, and then the trash. It leaves out what Berth has not made.
func (s Store) Entries() ([]Entry, error) {
	var entries []Entry
	for _, place := range []string{"", incomingName, trashName} {
		folders, err := os.ReadDir(filepath.Join(s.Dir, place))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("listing the volumes: %w", err)
		}
		for _, folder := range folders {
			name := folder.Name()
			entry := entryAt(filepath.Join(s.Dir, place, name))
			trashed, isTrash := parseTrashName(name)
			switch {
			case place == "" && localpath.IsName(name):
			case place == incomingName && strings.Contains(name, "_"):
				entry.State = Incoming
			case place == trashName && isTrash:
				entry.State = InTrash
				entry.Trashed = trashed
			default:
				continue
			}
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Cause is why data is in the trash.
type Cause string

const (
	// ClaimDeleted is the only cause after which data comes back by itself, when a restored snapshot has its claim again.
	ClaimDeleted Cause = "deleted"
	// Replaced is by an import or a restore, and Removed by a command.
	Replaced Cause = "replaced"
	Removed  Cause = "removed"
)

// Trashed is spelt out in the folder's name, so that one rename records it.
type Trashed struct {
	// Volume is the name that the folder had.
	Volume string
	At     time.Time
	Cause  Cause
}

const trashTime = "20060102T150405.000000Z"

func (t Trashed) folder() string {
	return fmt.Sprintf("%s+%s+%s", t.Volume, t.At.UTC().Format(trashTime), t.Cause)
}

func parseTrashName(name string) (trashed Trashed, valid bool) {
	parts := strings.Split(name, "+")
	if len(parts) != 3 {
		return Trashed{}, false
	}
	at, err := time.Parse(trashTime, parts[1])
	return Trashed{Volume: parts[0], At: at, Cause: Cause(parts[2])}, err == nil
}
