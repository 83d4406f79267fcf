package lastgood

import (
	"log/slog"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/manifest"
	"berth/internal/statefile"
	"berth/podconfig/internal/snapshot"
)

// lastGood is the stored part of an entry.
type lastGood struct {
	Objects manifest.Objects `json:"objects"`
	Time    time.Time        `json:"time"`
	// Digest is that of the file that held these objects. It keeps their room in a full directory after a rename.
	Digest []byte `json:"digest,omitempty"`
	// Broken is the digest of what the file holds now, if that cannot be used. It finds the file again after a rename.
	Broken []byte `json:"broken,omitempty"`
}

func ledgerFile(stateDir, source string) statefile.File[map[string]lastGood] {
	return statefile.File[map[string]lastGood]{Path: filepath.Join(stateDir, source+".json")}
}

// Remove deletes the copy of a source that is turned off.
func Remove(stateDir, source string) error { return ledgerFile(stateDir, source).Remove() }

// Options are what the Stores of all sources share.
type Options struct {
	NodeName, StateDir string
	Log                *slog.Logger
}

// Open reads the stored copy of a source. location names the source in messages.
func Open(options Options, source, location string) *Store {
	l := &Store{
		source: source, location: location, node: options.NodeName,
		store:   ledgerFile(options.StateDir, source),
		log:     options.Log.With("source", source),
		entries: map[string]*entry{}, inherited: sets.New[types.UID](),
	}
	stored, _, err := l.store.Load()
	if err != nil {
		l.log.Warn("cannot read the last good pods; running pods stay until the source is read", "error", err)
	}
	for name, good := range stored {
		e := &entry{path: name}
		if err := l.adopt(e, good); err != nil {
			l.log.Warn("cannot use the last good pods of a file", "file", name, "error", err)
			continue
		}
		l.entries[name] = e
		if good.Time.After(l.lastGood) {
			l.lastGood = good.Time
		}
		for _, pod := range e.pods {
			l.inherited.Insert(pod.UID)
		}
	}
	return l
}

// Commit stores the ledger and then publishes it, so that no pod runs that a restart would not know.
// The slow flush to disk comes last, off the path of a pod's start.
func (l *Store) Commit(publish func(snapshot.Source)) {
	err := l.save()
	publish(l.Snapshot())
	if err == nil && l.unsynced {
		err = l.store.Sync()
		l.unsynced = err != nil
	}
	if err != nil {
		l.log.Warn("cannot store the last good pods; trying again at the next check", "error", err)
	}
}

func (l *Store) save() error {
	if !l.unsaved {
		return nil
	}
	stored := map[string]lastGood{}
	for name, e := range l.entries {
		if e.good != nil {
			stored[name] = *e.good
		}
	}
	if err := l.store.Save(stored); err != nil {
		return err
	}
	l.unsaved, l.unsynced = false, true
	return nil
}
