package podconfig

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"berth/internal/desired"
)

// view is an unchanging picture of one source.
type view struct {
	// report has no Files; the merge adds them.
	report desired.SourceReport
	// files are in byte order of their names, which is their order of precedence.
	files []fileView
	doubt *desired.Doubt
}

type fileView struct {
	report desired.FileReport
	path   string
	pods   []*v1.Pod
	// leaving marks a file that has just disappeared. After a rename it is its successor's twin for a moment.
	leaving bool
}

type merged struct {
	state      desired.State
	reports    []desired.SourceReport
	duplicates []string
}

// merge gives each pod name to its first definition, by order of source, file and document.
func merge(views []view) merged {
	result := merged{state: desired.State{Doubts: map[string]desired.Doubt{}}, reports: []desired.SourceReport{}}
	winners := map[string]fileView{}
	for _, source := range views {
		if source.doubt != nil {
			result.state.Doubts[source.report.Name] = *source.doubt
		}
		report := source.report
		report.Files = []desired.FileReport{}
		for _, file := range source.files {
			report.Files = append(report.Files, result.addFile(file, winners))
		}
		result.reports = append(result.reports, report)
	}
	return result
}

func (m *merged) addFile(file fileView, winners map[string]fileView) desired.FileReport {
	report := file.report
	report.Warnings = slices.Clone(report.Warnings)
	for _, pod := range file.pods {
		name := pod.Namespace + "/" + pod.Name
		winner, taken := winners[name]
		if !taken {
			winners[name] = file
			m.state.Pods = append(m.state.Pods, pod)
			report.Pods = append(report.Pods, name)
		} else if !winner.leaving && !file.leaving {
			warning := fmt.Sprintf("duplicate: pod %s in %s is ignored, as %s defines it first; rename or remove one", name, file.path, winner.path)
			report.Warnings = append(report.Warnings, warning)
			m.duplicates = append(m.duplicates, warning)
		}
	}
	return report
}

// sameWish relies on the ledger handing out the same pointers for a file that has not changed.
func (m merged) sameWish(other merged) bool {
	return slices.Equal(m.state.Pods, other.state.Pods) &&
		maps.EqualFunc(m.state.Doubts, other.state.Doubts, func(a, b desired.Doubt) bool { return a.Reason == b.Reason })
}
