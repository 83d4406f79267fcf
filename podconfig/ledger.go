package podconfig

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/desired"
	"berth/internal/manifest"
	"berth/internal/podspec"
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

// lastGood is the stored part of an entry.
type lastGood struct {
	Objects manifest.Objects `json:"objects"`
	Time    time.Time        `json:"time"`
	// Broken is the digest of what the file holds now, if that cannot be used. It finds the file again after a rename.
	Broken []byte `json:"broken,omitempty"`
}

type entry struct {
	path     string
	good     *lastGood
	pods     []*v1.Pod
	objects  []*desired.Object
	warnings []string
	// digest is of the last contents that were parsed, good or not.
	digest       [sha256.Size]byte
	parseErr     error
	err          error
	ignored      string
	missingSince time.Time
}

// ledger remembers the last good contents of each file of one source. One goroutine owns it.
type ledger struct {
	source, location, node string
	store                  statefile.File[map[string]lastGood]
	log                    *slog.Logger

	entries map[string]*entry
	// inherited are the pods that an earlier run of the agent had from this source.
	inherited           sets.Set[types.UID]
	attempted, everRead bool
	lastGood            time.Time
	err                 error
	unsaved, unsynced   bool
}

func ledgerFile(stateDir, source string) statefile.File[map[string]lastGood] {
	return statefile.File[map[string]lastGood]{Path: filepath.Join(stateDir, source+".json")}
}

func openLedger(options Options, source, location string) *ledger {
	l := &ledger{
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

// adopt makes good the contents in force for an entry.
func (l *ledger) adopt(e *entry, good lastGood) error {
	var pods []*v1.Pod
	var warnings []string
	for _, written := range good.Objects.Pods {
		if written == nil {
			return errors.New("a stored pod is null")
		}
		pod, err := staticPod(written, l.source, l.node)
		if err != nil {
			return err
		}
		pods = append(pods, pod)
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
	allGood, newcomerOpen := true, false
	for _, r := range readings {
		if l.entries[r.name] == nil {
			l.entries[r.name] = l.newEntry(r, missing)
		}
		l.update(l.entries[r.name], r, now)
		allGood = allGood && l.entries[r.name].err == nil
		newcomerOpen = newcomerOpen || l.entries[r.name].good == nil && errors.Is(r.err, errBeingWritten)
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

// newEntry lets a broken file that was renamed keep its last good contents.
func (l *ledger) newEntry(r reading, missing map[string]*entry) *entry {
	for _, old := range missing {
		if digest := sha256.Sum256(r.data); old.good != nil && r.err == nil && bytes.Equal(old.good.Broken, digest[:]) {
			l.unsaved = true
			return &entry{good: old.good, pods: old.pods, objects: old.objects, warnings: old.warnings}
		}
	}
	return &entry{}
}

func (l *ledger) update(e *entry, r reading, now time.Time) {
	e.path, e.ignored, e.missingSince = r.path, r.ignored, time.Time{}
	err := r.err
	if err == nil && r.ignored == "" {
		if digest := sha256.Sum256(r.data); digest != e.digest {
			e.digest, e.parseErr = digest, l.parse(e, r)
			if e.parseErr != nil && e.good != nil {
				e.good.Broken, l.unsaved = digest[:], true
			}
		}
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
	objects, err := manifest.Parse(r.path, r.data)
	if err != nil {
		return err
	}
	if err := l.adopt(e, lastGood{Objects: objects}); err != nil {
		return fmt.Errorf("%s: %w", r.path, err)
	}
	for _, warning := range e.warnings {
		l.log.Warn("a field is not honoured", "file", r.path, "detail", warning)
	}
	l.unsaved = true
	return nil
}

// commit stores the ledger and then publishes it, so that no pod runs that a restart would not know.
// The slow flush to disk comes last, off the path of a pod's start.
func (l *ledger) commit(publish func(view)) {
	err := l.save()
	publish(l.view())
	if err == nil && l.unsynced {
		err = l.store.Sync()
		l.unsynced = err != nil
	}
	if err != nil {
		l.log.Warn("cannot store the last good pods; trying again at the next check", "error", err)
	}
}

func (l *ledger) save() error {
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

func (l *ledger) view() view {
	v := view{report: desired.SourceReport{Name: l.source, Location: l.location, State: desired.OK, LastGood: l.lastGood}}
	if !l.attempted {
		v.report.State = desired.Unread
		v.doubt = &desired.Doubt{Reason: l.location + " has not been read yet"}
		return v
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		v.files = append(v.files, e.view(name, l.err))
		if e.err != nil && e.good == nil && v.doubt == nil {
			v.partial = true
			v.doubt = &desired.Doubt{Reason: e.path + " cannot be read and might define it; mend or remove that file", Accounted: l.inherited}
		}
	}
	if l.err != nil {
		v.report.State, v.report.Error = desired.Failing, l.err.Error()
		v.doubt = &desired.Doubt{Reason: "its source cannot be read: " + l.err.Error(), Accounted: l.inherited}
		if errors.Is(l.err, fs.ErrNotExist) && !l.everRead && len(l.entries) == 0 {
			v.report.State, v.doubt.Absent = desired.Absent, true
		}
	}
	return v
}

func (e *entry) view(name string, sourceErr error) fileView {
	report := desired.FileReport{Name: name, State: desired.OK, Warnings: e.warnings}
	if e.good != nil {
		report.LastGood = e.good.Time
	}
	switch {
	case e.ignored != "":
		report.State, report.Reason = desired.Ignored, e.ignored
	case sourceErr != nil:
		report.State, report.Error = desired.Failing, sourceErr.Error()
	case e.err != nil:
		report.State, report.Error = desired.Failing, e.err.Error()
	}
	return fileView{report: report, path: e.path, pods: e.pods, objects: e.objects, leaving: !e.missingSince.IsZero()}
}
