package podconfig

import (
	"fmt"
	"slices"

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
	doubt *desired.NotSynced
	// partial means that a file has no good contents to stand in for it.
	partial bool
	// assigned is the API server's part, which has no files to merge.
	assigned assignment
}

type assignment struct {
	pods    []desired.Pod
	configs map[types.UID]*desired.Config
	forced  sets.Set[types.UID]
}

type fileView struct {
	report  desired.FileReport
	path    string
	pods    []desired.Pod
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
	result := merged{state: desired.State{Configs: map[string]*desired.Config{}, NotSynced: map[string]desired.NotSynced{}}, reports: []desired.SourceReport{}}
	winners := map[string]fileView{}
	for _, source := range views {
		if source.doubt != nil {
			result.state.NotSynced[source.report.Name] = *source.doubt
		}
		config := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}}
		if source.partial {
			config.State = desired.ConfigPartial
		}
		report := source.report
		report.Files = []desired.FileReport{}
		for _, file := range source.files {
			report.Files = append(report.Files, result.addFile(source.report.Name, file, winners, config.Objects))
		}
		result.state.Configs[source.report.Name] = desired.NewConfig(config)
		result.reports = append(result.reports, report)
		if source.report.Name == desired.SourceAPI {
			// One that repeats a static pod's name is passed on too, so that it is refused in its status and can be finalized.
			result.state.Pods = append(result.state.Pods, source.assigned.pods...)
			result.state.PodConfigs, result.state.ForceDeleted = source.assigned.configs, source.assigned.forced
		}
	}
	return result
}

func (m *merged) addFile(source string, file fileView, winners map[string]fileView, objects map[podspec.Ref]*desired.Object) desired.FileReport {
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
			objects[object.Ref] = object
			report.Objects = append(report.Objects, object.String())
		}
	}
	return report
}
