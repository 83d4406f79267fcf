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

	"berth/internal/agent/desired"
	"berth/internal/agent/manifest"
	"berth/internal/api/podspec"
	"berth/internal/statefile"
	"berth/podconfig/internal/staticpod"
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
	Path    string
	Data    []byte
	Err     error
	Ignored string
}

func (r Reading) hasContents() bool { return r.Err == nil && r.Ignored == "" }

type entry struct {
	path     string
	good     *lastGood
	pods     []desired.Pod
	objects  []*desired.Object
	warnings []string
	// digest is of the last contents that were parsed, good or not.
	digest   [sha256.Size]byte
	parseErr error
	// unplaced is the load of those contents if they are good, and the source had no room for them.
	unplaced     *manifest.Load
	err          error
	ignored      string
	missingSince time.Time
}

func (e *entry) load() manifest.Load {
	if e.good == nil {
		return manifest.Load{}
	}
	return e.good.Objects.Load()
}

// Store remembers the last good contents of each file of one source. One goroutine owns it.
type Store struct {
	source, location, node string
	store                  statefile.File[map[string]lastGood]
	log                    *slog.Logger

	entries map[string]*entry
	// load is that of the files in the current listing.
	load manifest.Load
	// inherited are the pods that an earlier run of the agent had from this source.
	inherited           sets.Set[types.UID]
	attempted, everRead bool
	lastGood            time.Time
	err                 error
	unsaved, unsynced   bool
	// Changing means that the source is in a burst of changes, after which a missing file may be back.
	Changing bool
}

// adopt makes good the contents in force for an entry.
func (l *Store) adopt(e *entry, good lastGood) error {
	var pods []desired.Pod
	var warnings []string
	for _, written := range good.Objects.Pods {
		if written == nil {
			return errors.New("a stored pod is null")
		}
		pod, err := staticpod.New(written, l.source, l.node)
		if err != nil {
			return err
		}
		pods = append(pods, desired.NewPod(pod))
		findings := podspec.Review(pod)
		for _, finding := range slices.Concat(findings.Refusals, findings.Warnings) {
			warnings = append(warnings, fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, finding))
		}
	}
	if slices.Contains(good.Objects.ConfigMaps, nil) || slices.Contains(good.Objects.Secrets, nil) {
		return errors.New("a stored object is null")
	}
	e.good, e.pods, e.objects, e.warnings = &good, pods, nil, warnings
	for _, configMap := range good.Objects.ConfigMaps {
		e.objects = append(e.objects, desired.FromConfigMap(configMap))
	}
	for _, secret := range good.Objects.Secrets {
		e.objects = append(e.objects, desired.FromSecret(secret))
	}
	return nil
}

// Fail records that the source as a whole could not be read. That removes nothing.
func (l *Store) Fail(err error) {
	if l.err == nil || l.err.Error() != err.Error() {
		l.log.Warn("cannot read the source; its last good pods stay", "error", err)
	}
	l.attempted, l.err = true, err
	for _, e := range l.entries {
		e.missingSince = time.Time{}
	}
}

// Record takes a full listing of the source. If a removal has yet to settle, it returns when to look again.
func (l *Store) Record(readings []Reading, now time.Time) (lookAgain time.Duration) {
	// A manifest that has become a folder is gone. It is listed as ignored once that has settled.
	readings = slices.DeleteFunc(slices.Clone(readings), func(r Reading) bool {
		return r.Ignored != "" && l.entries[r.Name] != nil && l.entries[r.Name].good != nil
	})
	missing := maps.Clone(l.entries)
	for _, r := range readings {
		delete(missing, r.Name)
	}
	l.load = manifest.Load{}
	unclaimed := maps.Clone(missing)
	maps.DeleteFunc(unclaimed, func(_ string, e *entry) bool { return e.good == nil })
	for _, r := range readings {
		if l.entries[r.Name] == nil {
			l.entries[r.Name] = l.newEntry(r, unclaimed)
		}
		l.load = l.load.Plus(l.entries[r.Name].load())
	}
	for _, r := range readings {
		l.parseIfChanged(l.entries[r.Name], r)
	}
	allGood, newcomerOpen := true, false
	for _, r := range readings {
		e := l.entries[r.Name]
		// Room may have come since, even from a file later in this listing that hands its pods over.
		switch {
		case e.unplaced == nil || !r.hasContents() || l.load.Minus(e.load()).Plus(*e.unplaced).Check() != nil:
		case e.err != nil && len(unclaimed) > 0:
			// The room may be that of a file which an editor is saving.
			lookAgain = RemovalSettle
		default:
			e.parseErr = l.parse(e, r)
		}
		l.update(e, r, now)
		allGood = allGood && e.err == nil
		newcomerOpen = newcomerOpen || e.good == nil && errors.Is(r.Err, ErrBeingWritten)
	}
	for name, e := range missing {
		if e.missingSince.IsZero() {
			e.missingSince = now
		}
		// A file that was renamed while open is the newcomer, and its pods will be in there.
		if newcomerOpen && e.good != nil && now.Sub(e.missingSince) < openRenameSettle {
			lookAgain = RemovalSettle
			continue
		}
		if l.Changing && l.attempted && e.good != nil && now.Sub(e.missingSince) < MaxBurst {
			lookAgain = RemovalSettle
			continue
		}
		// At the first look there is nothing to settle: the file went while the agent was down.
		if left := RemovalSettle - now.Sub(e.missingSince); left > 0 && l.attempted && e.good != nil {
			lookAgain = max(lookAgain, left)
			continue
		}
		delete(l.entries, name)
		l.unsaved = l.unsaved || e.good != nil
	}
	if allGood {
		l.lastGood = now
	}
	l.attempted, l.everRead, l.err = true, true, nil
	return lookAgain
}

// RecordOnly is Record for a source that consists of one file, whose error is then the source's.
func (l *Store) RecordOnly(r Reading, now time.Time) {
	l.Record([]Reading{r}, now)
	l.err = l.entries[r.Name].err
}

// newEntry lets a file that was renamed keep its last good contents, which it takes from the unclaimed.
func (l *Store) newEntry(r Reading, unclaimed map[string]*entry) *entry {
	digest := sha256.Sum256(r.Data)
	for name, old := range unclaimed {
		if r.hasContents() && (bytes.Equal(old.good.Broken, digest[:]) || bytes.Equal(old.good.Digest, digest[:])) {
			delete(unclaimed, name)
			l.unsaved = true
			return &entry{good: old.good, pods: old.pods, objects: old.objects, warnings: old.warnings}
		}
	}
	return &entry{}
}

func (l *Store) parseIfChanged(e *entry, r Reading) {
	digest := sha256.Sum256(r.Data)
	if !r.hasContents() || digest == e.digest {
		return
	}
	if e.digest, e.parseErr = digest, l.parse(e, r); e.parseErr != nil && e.good != nil {
		e.good.Broken, l.unsaved = digest[:], true
	}
}

func (l *Store) update(e *entry, r Reading, now time.Time) {
	e.path, e.ignored, e.missingSince = r.Path, r.Ignored, time.Time{}
	err := r.Err
	if r.hasContents() {
		if err = e.parseErr; err == nil {
			e.good.Time = now
		}
	}
	if err != nil && !errors.Is(err, ErrBeingWritten) && (e.err == nil || e.err.Error() != err.Error()) {
		l.log.Warn("cannot use a manifest; its last good pods stay", "error", err)
	}
	e.err = err
}

func (l *Store) parse(e *entry, r Reading) error {
	e.unplaced = nil
	objects, err := manifest.Parse(r.Path, r.Data)
	if err != nil {
		return err
	}
	load := l.load.Minus(e.load()).Plus(objects.Load())
	if err := load.Check(); err != nil {
		e.unplaced = new(objects.Load())
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	digest := sha256.Sum256(r.Data)
	if err := l.adopt(e, lastGood{Objects: objects, Digest: digest[:]}); err != nil {
		return fmt.Errorf("%s: %w", r.Path, err)
	}
	for _, warning := range e.warnings {
		l.log.Warn("a field is not honoured", "file", r.Path, "detail", warning)
	}
	l.load, l.unsaved = load, true
	return nil
}
