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
func (s *Store) Snapshot() snapshot.Source {
	result := snapshot.Source{Report: desired.SourceReport{Name: s.source, Location: s.location, State: desired.OK, LastGood: s.lastGood}}
	if !s.attempted {
		result.Report.State = desired.Unread
		result.NotSynced = &desired.NotSynced{State: desired.SourceUnknown, Reason: s.location + " has not been read yet"}
		return result
	}
	for _, name := range slices.Sorted(maps.Keys(s.entries)) {
		e := s.entries[name]
		result.Files = append(result.Files, e.snapshot(name, s.err))
		if e.err != nil && e.good == nil && result.NotSynced == nil {
			result.Partial = true
			result.NotSynced = &desired.NotSynced{
				State:     desired.SourceStale,
				Reason:    e.path + " cannot be read and might define it; fix or remove that file",
				Accounted: s.inherited,
			}
		}
	}
	if s.err != nil {
		result.Report.State = desired.Failing
		result.Report.Error = s.err.Error()
		result.NotSynced = &desired.NotSynced{State: desired.SourceStale, Reason: "its source cannot be read: " + s.err.Error(), Accounted: s.inherited}
		if !s.everRead && len(s.entries) == 0 {
			result.NotSynced.State = desired.SourceUnknown
			if errors.Is(s.err, fs.ErrNotExist) {
				result.NotSynced.State = desired.SourceAbsent
				result.Report.State = desired.Absent
			}
		}
	}
	return result
}

func (e *entry) snapshot(name string, sourceErr error) snapshot.File {
	report := desired.FileReport{Name: name, State: desired.OK, Ignored: e.ignoredObjects, Warnings: e.warnings}
	if e.good != nil {
		report.LastGood = e.good.Time
	}
	if e.err != nil && !errors.Is(e.err, ErrBeingWritten) {
		report.Mistake = e.err.Error()
	}
	switch {
	case e.ignored:
		report.State = desired.Ignored
		report.Reason = e.ignoreReason
	case sourceErr != nil:
		report.State = desired.Failing
		report.Error = sourceErr.Error()
	case e.err != nil:
		report.State = desired.Failing
		report.Error = e.err.Error()
	}
	return snapshot.File{Report: report, Path: e.path, Pods: e.pods, Objects: e.objects, Resources: e.resources, Disappeared: !e.missingSince.IsZero(), BeingWritten: errors.Is(e.err, ErrBeingWritten)}
}
