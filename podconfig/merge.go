package podconfig

import (
	"fmt"
	"slices"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/snapshot"
)

type merged struct {
	state      desired.State
	reports    []desired.SourceReport
	duplicates []string
}

// merge gives each pod name to its first definition, by order of source, file and document.
// ConfigMaps and Secrets go the same way, but within their own source.
func merge(views []snapshot.Source) merged {
	result := merged{state: desired.State{Configs: map[string]*desired.Config{}, NotSynced: map[string]desired.NotSynced{}}, reports: []desired.SourceReport{}}
	winners := map[string]snapshot.File{}
	for _, source := range views {
		if source.NotSynced != nil {
			result.state.NotSynced[source.Report.Name] = *source.NotSynced
		}
		config := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}}
		if source.Partial {
			config.State = desired.ConfigPartial
		}
		report := source.Report
		report.Files = []desired.FileReport{}
		for _, file := range source.Files {
			report.Files = append(report.Files, result.addFile(source.Report.Name, file, winners, config.Objects))
		}
		result.state.Configs[source.Report.Name] = desired.NewConfig(config)
		result.reports = append(result.reports, report)
		if source.Report.Name == desired.SourceAPI {
			// One that repeats a static pod's name is passed on too, so that it is refused in its status and can be finalized.
			result.state.Pods = append(result.state.Pods, source.Assigned.Pods...)
			result.state.PodConfigs, result.state.ForceDeleted = source.Assigned.Configs, source.Assigned.ForceDeleted
		}
	}
	return result
}

func (m *merged) addFile(source string, file snapshot.File, winners map[string]snapshot.File, objects map[podspec.Ref]*desired.Object) desired.FileReport {
	report := file.Report
	report.Warnings = slices.Clone(report.Warnings)
	claim := func(scope, what string) (won bool) {
		winner, taken := winners[scope+what]
		if !taken {
			winners[scope+what] = file
		} else if !winner.Leaving && !file.Leaving {
			warning := fmt.Sprintf("duplicate: %s in %s is ignored, as %s defines it first; rename or remove one", what, file.Path, winner.Path)
			report.Warnings = append(report.Warnings, warning)
			m.duplicates = append(m.duplicates, warning)
		}
		return !taken
	}
	for _, pod := range file.Pods {
		if name := pod.Namespace + "/" + pod.Name; claim("", "pod "+name) {
			m.state.Pods = append(m.state.Pods, pod)
			report.Pods = append(report.Pods, name)
		}
	}
	for _, object := range file.Objects {
		if claim(source, object.String()) {
			objects[object.Ref] = object
			report.Objects = append(report.Objects, object.String())
		}
	}
	return report
}
