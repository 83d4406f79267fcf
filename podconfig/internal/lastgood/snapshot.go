package lastgood

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"berth/internal/agent/desired"
	"berth/podconfig/internal/snapshot"
)

// Snapshot describes the source as it is now.
func (l *Store) Snapshot() snapshot.Source {
	v := snapshot.Source{Report: desired.SourceReport{Name: l.source, Location: l.location, State: desired.OK, LastGood: l.lastGood}}
	if !l.attempted {
		v.Report.State = desired.Unread
		v.NotSynced = &desired.NotSynced{State: desired.SourceUnknown, Reason: l.location + " has not been read yet"}
		return v
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		v.Files = append(v.Files, e.snapshot(name, l.err))
		if e.err != nil && e.good == nil && v.NotSynced == nil {
			v.Partial = true
			v.NotSynced = &desired.NotSynced{State: desired.SourceStale, Reason: e.path + " cannot be read and might define it; mend or remove that file", Accounted: l.inherited}
		}
	}
	if l.err != nil {
		v.Report.State, v.Report.Error = desired.Failing, l.err.Error()
		v.NotSynced = &desired.NotSynced{State: desired.SourceStale, Reason: "its source cannot be read: " + l.err.Error(), Accounted: l.inherited}
		if !l.everRead && len(l.entries) == 0 {
			v.NotSynced.State = desired.SourceUnknown
			if errors.Is(l.err, fs.ErrNotExist) {
				v.NotSynced.State = desired.SourceAbsent
				v.Report.State = desired.Absent
			}
		}
	}
	return v
}

func (e *entry) snapshot(name string, sourceErr error) snapshot.File {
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
	return snapshot.File{Report: report, Path: e.path, Pods: e.pods, Objects: e.objects, Leaving: !e.missingSince.IsZero()}
}
