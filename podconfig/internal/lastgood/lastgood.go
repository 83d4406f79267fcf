// Package lastgood keeps the last good copy of each file of a static source. An unreadable manifest never deletes a pod.
package lastgood

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/manifest"
	"berth/internal/statefile"
)

// RemovalSettle is how long a file must stay away to count as removed. Editors and git save
// by removing a file and writing it again, which must not restart its pods.
const RemovalSettle = 200 * time.Millisecond

// openRenameSettle is that time while a new file is open for writing. It is bounded, as the two may be unrelated.
const openRenameSettle = 10 * time.Second

// MaxBurst bounds the wait for a folder that never comes to rest.
const MaxBurst = 5 * time.Second

// ErrBeingWritten is the error of a Reading that is to be repeated.
var ErrBeingWritten = errors.New("is open for writing; it will be read when it is closed")

// Reading is the outcome of one look at one file.
type Reading struct {
	Name string
	// Path names the file in messages.
	Path string
	Data []byte
	Err  error
	// Ignored marks an entry that is no manifest.
	Ignored      bool
	IgnoreReason string
}

func (r Reading) hasContents() bool { return r.Err == nil && !r.Ignored }

// entry is one file of the source.
type entry struct {
	path string
	good *goodCopy
	contents
	// digest is of the last contents that were parsed, good or not.
	digest   [sha256.Size]byte
	parseErr error
	// overLimit is the load of those contents if they are good, and would take the source past its limits.
	overLimit    *manifest.Load
	err          error
	ignored      bool
	ignoreReason string
	missingSince time.Time
}

func (e *entry) load() manifest.Load {
	if e.good == nil {
		return manifest.Load{}
	}
	return e.good.Objects.Value.Load()
}

// Store remembers the last good contents of each file of one source. One goroutine owns it.
type Store struct {
	source, location, node string
	file                   statefile.File[map[string]goodCopy]
	parts                  *statefile.Parts[*goodCopy]
	log                    *slog.Logger

	entries map[string]*entry
	// load is that of the files in the current listing.
	load manifest.Load
	// inherited are the pods that an earlier run of the agent had from this source.
	inherited           sets.Set[types.UID]
	attempted, everRead bool
	lastGood            time.Time
	err                 error
	unsaved, unflushed  bool
	// Changing means that the source is in a burst of changes, after which a missing file may be back.
	Changing bool
}

// Fail records that the source as a whole could not be read. That removes nothing.
func (s *Store) Fail(err error) {
	if s.err == nil || s.err.Error() != err.Error() {
		s.log.Warn("cannot read the source; its last good pods stay", "error", err)
	}
	s.attempted = true
	s.err = err
	for _, e := range s.entries {
		e.missingSince = time.Time{}
	}
}

// Record takes a full listing of the source. If a removal has yet to settle, it returns when to look again.
func (s *Store) Record(readings []Reading, now time.Time) (lookAgain time.Duration) {
	// A manifest that has become a folder is gone. It is listed as ignored once that has settled.
	readings = slices.DeleteFunc(slices.Clone(readings), func(r Reading) bool {
		return r.Ignored && s.entries[r.Name] != nil && s.entries[r.Name].good != nil
	})
	missing := maps.Clone(s.entries)
	for _, r := range readings {
		delete(missing, r.Name)
	}
	renameCandidates := maps.Clone(missing)
	maps.DeleteFunc(renameCandidates, func(_ string, e *entry) bool { return e.good == nil })
	s.load = manifest.Load{}
	for _, r := range readings {
		if s.entries[r.Name] == nil {
			s.entries[r.Name] = s.newEntry(r, renameCandidates)
		}
		s.load = s.load.Plus(s.entries[r.Name].load())
	}
	for _, r := range readings {
		s.parseIfChanged(s.entries[r.Name], r)
	}
	allGood, newFileOpen := true, false
	for _, r := range readings {
		e := s.entries[r.Name]
		// Capacity may have been freed since, even by a file later in this listing that hands its pods over.
		switch {
		case !r.hasContents() || !s.fitsNow(e):
		case e.err != nil && len(renameCandidates) > 0:
			// The capacity may be that of a file which an editor is saving.
			lookAgain = RemovalSettle
		default:
			e.parseErr = s.parse(e, r)
		}
		s.update(e, r, now)
		if e.err != nil {
			allGood = false
		}
		if e.good == nil && errors.Is(r.Err, ErrBeingWritten) {
			newFileOpen = true
		}
	}
	for name, e := range missing {
		lookAgain = max(lookAgain, s.removeOnceSettled(name, e, newFileOpen, now))
	}
	if allGood {
		s.lastGood = now
	}
	s.attempted = true
	s.everRead = true
	s.err = nil
	return lookAgain
}

// fitsNow reports whether contents that were over the source's limits no longer are.
func (s *Store) fitsNow(e *entry) bool {
	return e.overLimit != nil && s.load.Minus(e.load()).Plus(*e.overLimit).Check() == nil
}

// removeOnceSettled drops the entry of a missing file, or returns when to look again.
func (s *Store) removeOnceSettled(name string, e *entry, newFileOpen bool, now time.Time) (lookAgain time.Duration) {
	if e.missingSince.IsZero() {
		e.missingSince = now
	}
	switch missingFor := now.Sub(e.missingSince); {
	case e.good == nil:
	case newFileOpen && missingFor < openRenameSettle:
		// The file may have been renamed while open, and its pods will then be in the new one.
		return RemovalSettle
	case !s.attempted:
		// At the first look there is nothing to settle: the file went while the agent was down.
	case s.Changing && missingFor < MaxBurst:
		return RemovalSettle
	case missingFor < RemovalSettle:
		return RemovalSettle - missingFor
	}
	delete(s.entries, name)
	if e.good != nil {
		s.unsaved = true
	}
	return 0
}

// RecordOnly is Record for a source that consists of one file, whose error is then the source's.
func (s *Store) RecordOnly(r Reading, now time.Time) {
	s.Record([]Reading{r}, now)
	s.err = s.entries[r.Name].err
}

// newEntry lets a file that was renamed keep its last good contents, which it takes from one of the candidates.
func (s *Store) newEntry(r Reading, renameCandidates map[string]*entry) *entry {
	digest := sha256.Sum256(r.Data)
	for name, old := range renameCandidates {
		if r.hasContents() && (bytes.Equal(old.good.Broken, digest[:]) || bytes.Equal(old.good.Digest, digest[:])) {
			delete(renameCandidates, name)
			s.unsaved = true
			return &entry{good: old.good, contents: old.contents}
		}
	}
	return &entry{}
}

func (s *Store) parseIfChanged(e *entry, r Reading) {
	digest := sha256.Sum256(r.Data)
	if !r.hasContents() || digest == e.digest {
		return
	}
	e.digest = digest
	e.parseErr = s.parse(e, r)
	if e.parseErr != nil && e.good != nil {
		e.good.Broken = digest[:]
		s.unsaved = true
	}
}

func (s *Store) update(e *entry, r Reading, now time.Time) {
	e.path = r.Path
	e.ignored = r.Ignored
	e.ignoreReason = r.IgnoreReason
	e.missingSince = time.Time{}
	err := r.Err
	if r.hasContents() {
		err = e.parseErr
		if err == nil {
			e.good.Time = now
		}
	}
	if err != nil && !errors.Is(err, ErrBeingWritten) && (e.err == nil || e.err.Error() != err.Error()) {
		s.log.Warn("cannot use a manifest; its last good pods stay", "error", err)
	}
	e.err = err
}

func (s *Store) parse(e *entry, r Reading) error {
	e.overLimit = nil
	objects, err := manifest.Parse(r.Path, r.Data)
	if err != nil {
		return err
	}
	load := s.load.Minus(e.load()).Plus(objects.Load())
	if err := load.Check(); err != nil {
		e.overLimit = new(objects.Load())
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	digest := sha256.Sum256(r.Data)
	if err := s.apply(e, goodCopy{Objects: statefile.Part[manifest.Objects]{Value: objects}, Digest: digest[:]}); err != nil {
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	for _, warning := range e.warnings {
		s.log.Warn("a part of a manifest is not honoured", "file", r.Path, "detail", warning)
	}
	s.load = load
	s.unsaved = true
	return nil
}
