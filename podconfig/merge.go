package podconfig

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
)

// view is an unchanging picture of one source.
type view struct {
	// report has no Files; the merge adds them.
	report desired.SourceReport
	// files are in byte order of their names, which is their order of precedence.
	files []fileView
	doubt *desired.Doubt
	// partial means that a file has no good contents to stand in for it.
	partial bool
	// assigned is the API server's part, which has no files to merge.
	assigned assignment
}

type assignment struct {
	pods    []*v1.Pod
	configs map[types.UID]*desired.Config
	forced  sets.Set[types.UID]
}

type fileView struct {
	report  desired.FileReport
	path    string
	pods    []*v1.Pod
	objects []*desired.Object
	// leaving marks a file that has just disappeared. After a rename it is its successor's twin for a moment.
	leaving bool
}

type merged struct {
	state      desired.State
	reports    []desired.SourceReport
	duplicates []string
}

// merge gives each pod name to its first definition, by order of source, file and document.
// ConfigMaps and Secrets go the same way, but within their own source.
func merge(views []view) merged {
	result := merged{state: desired.State{Configs: map[string]*desired.Config{}, Doubts: map[string]desired.Doubt{}}, reports: []desired.SourceReport{}}
	winners := map[string]fileView{}
	for _, source := range views {
		if source.doubt != nil {
			result.state.Doubts[source.report.Name] = *source.doubt
		}
		result.state.Configs[source.report.Name] = &desired.Config{Objects: map[podspec.Ref]*desired.Object{}, Partial: source.partial}
		report := source.report
		report.Files = []desired.FileReport{}
		for _, file := range source.files {
			report.Files = append(report.Files, result.addFile(source.report.Name, file, winners))
		}
		result.reports = append(result.reports, report)
		if source.report.Name == desired.SourceAPI {
			// One that repeats a static pod's name is passed on too, so that it is refused in its status and can be finalized.
			result.state.Pods = append(result.state.Pods, source.assigned.pods...)
			result.state.PodConfigs, result.state.Forced = source.assigned.configs, source.assigned.forced
		}
	}
	return result
}

func (m *merged) addFile(source string, file fileView, winners map[string]fileView) desired.FileReport {
	report := file.report
	report.Warnings = slices.Clone(report.Warnings)
	claim := func(scope, what string) (won bool) {
		winner, taken := winners[scope+what]
		if !taken {
			winners[scope+what] = file
		} else if !winner.leaving && !file.leaving {
			warning := fmt.Sprintf("duplicate: %s in %s is ignored, as %s defines it first; rename or remove one", what, file.path, winner.path)
			report.Warnings = append(report.Warnings, warning)
			m.duplicates = append(m.duplicates, warning)
		}
		return !taken
	}
	for _, pod := range file.pods {
		if name := pod.Namespace + "/" + pod.Name; claim("", "pod "+name) {
			m.state.Pods = append(m.state.Pods, pod)
			report.Pods = append(report.Pods, name)
		}
	}
	for _, object := range file.objects {
		if claim(source, object.String()) {
			m.state.Configs[source].Objects[object.Ref] = object
			report.Objects = append(report.Objects, object.String())
		}
	}
	return report
}

// reuseConfigs keeps the pointer of a Config that has not changed, so that its pods are not woken.
func (m merged) reuseConfigs(previous merged) {
	for source, old := range previous.state.Configs {
		if old.Equal(m.state.Configs[source]) {
			m.state.Configs[source] = old
		}
	}
}

// sameWish relies on the ledger handing out the same pointers for a file that has not changed.
func (m merged) sameWish(other merged) bool {
	return slices.Equal(m.state.Pods, other.state.Pods) && maps.EqualFunc(m.state.Configs, other.state.Configs, (*desired.Config).Equal) &&
		maps.Equal(m.state.PodConfigs, other.state.PodConfigs) && m.state.Forced.Equal(other.state.Forced) &&
		maps.EqualFunc(m.state.Doubts, other.state.Doubts, func(a, b desired.Doubt) bool { return a.Reason == b.Reason && a.Unsynced == b.Unsynced })
}
