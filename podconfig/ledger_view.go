package podconfig

import (
	"errors"
	"io/fs"
	"maps"
	"slices"

	"berth/internal/agent/desired"
)

func (l *ledger) view() view {
	v := view{report: desired.SourceReport{Name: l.source, Location: l.location, State: desired.OK, LastGood: l.lastGood}}
	if !l.attempted {
		v.report.State = desired.Unread
		v.doubt = &desired.NotSynced{State: desired.SourceUnknown, Reason: l.location + " has not been read yet"}
		return v
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		v.files = append(v.files, e.view(name, l.err))
		if e.err != nil && e.good == nil && v.doubt == nil {
			v.partial = true
			v.doubt = &desired.NotSynced{State: desired.SourceStale, Reason: e.path + " cannot be read and might define it; mend or remove that file", Accounted: l.inherited}
		}
	}
	if l.err != nil {
		v.report.State, v.report.Error = desired.Failing, l.err.Error()
		v.doubt = &desired.NotSynced{State: desired.SourceStale, Reason: "its source cannot be read: " + l.err.Error(), Accounted: l.inherited}
		if !l.everRead && len(l.entries) == 0 {
			v.doubt.State = desired.SourceUnknown
			if errors.Is(l.err, fs.ErrNotExist) {
				v.doubt.State = desired.SourceAbsent
				v.report.State = desired.Absent
			}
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
