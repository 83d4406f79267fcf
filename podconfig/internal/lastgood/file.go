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

// goodCopy is the stored part of an entry.
type goodCopy struct {
	Objects statefile.Part[manifest.Objects] `json:"objects"`
	Time    time.Time                        `json:"time"`
	// Digest is that of the file that held these objects. It keeps their place in a full directory after a rename.
	Digest []byte `json:"digest,omitempty"`
	// Broken is the digest of what the file holds now, if that cannot be used. It finds the file again after a rename.
	Broken []byte `json:"broken,omitempty"`
}

func storeFile(stateDir, source string) statefile.File[map[string]goodCopy] {
	return statefile.File[map[string]goodCopy]{Path: filepath.Join(stateDir, source+".json"), Migrations: []statefile.Migration{statefile.Unchanged}}
}

// Remove deletes the copy of a source that is turned off.
func Remove(stateDir, source string) error {
	return statefile.RemoveWithParts(storeFile(stateDir, source).Path)
}

// Options are what the Stores of all sources share.
type Options struct {
	NodeName, StateDir string
	Log                *slog.Logger
}

// Open reads the stored copy of a source. location names the source in messages.
func Open(options Options, source, location string) *Store {
	s := &Store{
		source:    source,
		location:  location,
		node:      options.NodeName,
		file:      storeFile(options.StateDir, source),
		log:       options.Log.With("source", source),
		entries:   map[string]*entry{},
		inherited: sets.New[types.UID](),
	}
	s.parts = statefile.PartsOf[*goodCopy](s.file.Path)
	stored, err := s.read()
	if err != nil {
		s.log.Warn("cannot read the last good pods; running pods stay until the source is read", "error", err)
	}
	for name, good := range stored {
		e := &entry{path: name}
		if err := s.apply(e, good); err != nil {
			s.log.Warn("cannot use the last good pods of a file", "file", name, "error", err)
			continue
		}
		s.entries[name] = e
		if good.Time.After(s.lastGood) {
			s.lastGood = good.Time
		}
		for _, pod := range e.pods {
			s.inherited.Insert(pod.UID)
		}
	}
	return s
}

func (s *Store) read() (map[string]goodCopy, error) {
	stored, _, err := s.file.Load()
	for name, good := range stored {
		objects, err := statefile.Load(s.parts, good.Objects)
		if err != nil {
			return nil, err
		}
		good.Objects = statefile.Part[manifest.Objects]{Value: objects}
		stored[name] = good
	}
	return stored, err
}

// Commit writes the last good copies and then publishes them, so that no pod runs that a restart would not know.
// The slow flush to disk comes last, off the path of a pod's start. Only new large parts are flushed before.
func (s *Store) Commit(publish func(snapshot.Source)) {
	err := s.save()
	publish(s.Snapshot())
	if err == nil && s.unflushed {
		err = s.file.Sync()
		if err == nil {
			s.unflushed = false
			s.parts.Prune()
		}
	}
	if err != nil {
		s.log.Warn("cannot store the last good pods; trying again at the next check", "error", err)
	}
}

func (s *Store) save() error {
	if !s.unsaved {
		return nil
	}
	stored := map[string]goodCopy{}
	for name, e := range s.entries {
		if e.good == nil {
			continue
		}
		// Other objects come in another goodCopy.
		part, err := statefile.Store(s.parts, e.good, e.good.Objects.Value)
		if err != nil {
			return err
		}
		good := *e.good
		good.Objects = part
		stored[name] = good
	}
	if err := s.parts.Flush(); err != nil {
		return err
	}
	if err := s.file.Save(stored); err != nil {
		return err
	}
	s.unsaved = false
	s.unflushed = true
	return nil
}
