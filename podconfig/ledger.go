package podconfig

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
)

// removalSettle is how long a file must stay away to count as removed. Editors and git save
// by removing a file and writing it again, which must not restart its pods.
const removalSettle = 200 * time.Millisecond

// openRenameSettle is that time while a new file is open for writing. It is bounded, as the two may be unrelated.
const openRenameSettle = 10 * time.Second

// reading is the outcome of one look at one file.
type reading struct {
	name string
	// path names the file in messages.
	path    string
	data    []byte
	err     error
	ignored string
}

func (r reading) hasContents() bool { return r.err == nil && r.ignored == "" }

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

// ledger remembers the last good contents of each file of one source. One goroutine owns it.
type ledger struct {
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
	// changing means that the source is in a burst of changes, after which a missing file may be back.
	changing bool
}

// adopt makes good the contents in force for an entry.
func (l *ledger) adopt(e *entry, good lastGood) error {
	var pods []desired.Pod
	var warnings []string
	for _, written := range good.Objects.Pods {
		if written == nil {
			return errors.New("a stored pod is null")
		}
		pod, err := staticPod(written, l.source, l.node)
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

// fail records that the source as a whole could not be read. That removes nothing.
func (l *ledger) fail(err error) {
	if l.err == nil || l.err.Error() != err.Error() {
		l.log.Warn("cannot read the source; its last good pods stay", "error", err)
	}
	l.attempted, l.err = true, err
	for _, e := range l.entries {
		e.missingSince = time.Time{}
	}
}

// record takes a full listing of the source. If a removal has yet to settle, it returns when to look again.
func (l *ledger) record(readings []reading, now time.Time) (lookAgain time.Duration) {
	// A manifest that has become a folder is gone. It is listed as ignored once that has settled.
	readings = slices.DeleteFunc(slices.Clone(readings), func(r reading) bool {
		return r.ignored != "" && l.entries[r.name] != nil && l.entries[r.name].good != nil
	})
	missing := maps.Clone(l.entries)
	for _, r := range readings {
		delete(missing, r.name)
	}
	l.load = manifest.Load{}
	unclaimed := maps.Clone(missing)
	maps.DeleteFunc(unclaimed, func(_ string, e *entry) bool { return e.good == nil })
	for _, r := range readings {
		if l.entries[r.name] == nil {
			l.entries[r.name] = l.newEntry(r, unclaimed)
		}
		l.load = l.load.Plus(l.entries[r.name].load())
	}
	for _, r := range readings {
		l.parseIfChanged(l.entries[r.name], r)
	}
	allGood, newcomerOpen := true, false
	for _, r := range readings {
		e := l.entries[r.name]
		// Room may have come since, even from a file later in this listing that hands its pods over.
		switch {
		case e.unplaced == nil || !r.hasContents() || l.load.Minus(e.load()).Plus(*e.unplaced).Check() != nil:
		case e.err != nil && len(unclaimed) > 0:
			// The room may be that of a file which an editor is saving.
			lookAgain = removalSettle
		default:
			e.parseErr = l.parse(e, r)
		}
		l.update(e, r, now)
		allGood = allGood && e.err == nil
		newcomerOpen = newcomerOpen || e.good == nil && errors.Is(r.err, errBeingWritten)
	}
	for name, e := range missing {
		if e.missingSince.IsZero() {
			e.missingSince = now
		}
		// A file that was renamed while open is the newcomer, and its pods will be in there.
		if newcomerOpen && e.good != nil && now.Sub(e.missingSince) < openRenameSettle {
			lookAgain = removalSettle
			continue
		}
		if l.changing && l.attempted && e.good != nil && now.Sub(e.missingSince) < maxBurst {
			lookAgain = removalSettle
			continue
		}
		// At the first look there is nothing to settle: the file went while the agent was down.
		if left := removalSettle - now.Sub(e.missingSince); left > 0 && l.attempted && e.good != nil {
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

// newEntry lets a file that was renamed keep its last good contents, which it takes from the unclaimed.
func (l *ledger) newEntry(r reading, unclaimed map[string]*entry) *entry {
	digest := sha256.Sum256(r.data)
	for name, old := range unclaimed {
		if r.hasContents() && (bytes.Equal(old.good.Broken, digest[:]) || bytes.Equal(old.good.Digest, digest[:])) {
			delete(unclaimed, name)
			l.unsaved = true
			return &entry{good: old.good, pods: old.pods, objects: old.objects, warnings: old.warnings}
		}
	}
	return &entry{}
}

func (l *ledger) parseIfChanged(e *entry, r reading) {
	digest := sha256.Sum256(r.data)
	if !r.hasContents() || digest == e.digest {
		return
	}
	if e.digest, e.parseErr = digest, l.parse(e, r); e.parseErr != nil && e.good != nil {
		e.good.Broken, l.unsaved = digest[:], true
	}
}

func (l *ledger) update(e *entry, r reading, now time.Time) {
	e.path, e.ignored, e.missingSince = r.path, r.ignored, time.Time{}
	err := r.err
	if r.hasContents() {
		if err = e.parseErr; err == nil {
			e.good.Time = now
		}
	}
	if err != nil && !errors.Is(err, errBeingWritten) && (e.err == nil || e.err.Error() != err.Error()) {
		l.log.Warn("cannot use a manifest; its last good pods stay", "error", err)
	}
	e.err = err
}

func (l *ledger) parse(e *entry, r reading) error {
	e.unplaced = nil
	objects, err := manifest.Parse(r.path, r.data)
	if err != nil {
		return err
	}
	load := l.load.Minus(e.load()).Plus(objects.Load())
	if err := load.Check(); err != nil {
		e.unplaced = new(objects.Load())
		return fmt.Errorf("%s: %w", r.path, err)
	}
	digest := sha256.Sum256(r.data)
	if err := l.adopt(e, lastGood{Objects: objects, Digest: digest[:]}); err != nil {
		return fmt.Errorf("%s: %w", r.path, err)
	}
	for _, warning := range e.warnings {
		l.log.Warn("a field is not honoured", "file", r.path, "detail", warning)
	}
	l.load, l.unsaved = load, true
	return nil
}
