package podconfig

import (
	"fmt"
	"slices"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/snapshot"
)

// merged is the outcome of a merge.
type merged struct {
	state   desired.State
	reports []desired.SourceReport
	// duplicates are the warnings of all files about a name that is defined twice.
	duplicates []string
}

// definitions has the file that first defines each name.
type definitions map[string]snapshot.File

// merge is pure. It gives each pod name to its first definition, by order of source, file and document.
// ConfigMaps and Secrets go the same way, but within their own source.
func merge(sources []snapshot.Source) merged {
	result := merged{
		state:   desired.State{Configs: map[string]*desired.Config{}, NotSynced: map[string]desired.NotSynced{}},
		reports: []desired.SourceReport{},
	}
	// A lost kubeconfig or a mistyped --root-dir turns the API source off, and must not cost the assigned pods.
	if !slices.ContainsFunc(sources, func(source snapshot.Source) bool { return source.Report.Name == desired.SourceAPI }) {
		result.state.NotSynced[desired.SourceAPI] = desired.NotSynced{
			State:  desired.SourceAbsent,
			Reason: "an API server has assigned it, and the agent has no kubeconfig, neither from --kubeconfig nor in --root-dir",
		}
	}
	pods := definitions{}
	for _, source := range sources {
		result.addSource(source, pods)
	}
	return result
}

func (m *merged) addSource(source snapshot.Source, pods definitions) {
	name := source.Report.Name
	if source.NotSynced != nil {
		m.state.NotSynced[name] = *source.NotSynced
	}
	config := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}}
	if source.Partial {
		config.State = desired.ConfigPartial
	}
	objects, report := definitions{}, source.Report
	report.Files = []desired.FileReport{}
	for _, file := range source.Files {
		fileReport := file.Report
		fileReport.Warnings = slices.Clone(fileReport.Warnings)
		for _, pod := range file.Pods {
			if podName := desired.FullName(pod.Pod); m.define(pods, "pod "+podName, file, &fileReport) {
				m.state.Pods = append(m.state.Pods, pod)
				fileReport.Pods = append(fileReport.Pods, podName)
			}
		}
		for _, object := range file.Objects {
			if m.define(objects, object.String(), file, &fileReport) {
				config.Objects[object.Ref] = object
				fileReport.Objects = append(fileReport.Objects, object.String())
			}
		}
		report.Files = append(report.Files, fileReport)
	}
	m.state.Configs[name] = desired.NewConfig(config)
	m.reports = append(m.reports, report)
	if name == desired.SourceAPI {
		// A pod that repeats a static pod's name is passed on too, so that it is refused in its status and can be finalized.
		m.state.Pods = append(m.state.Pods, source.Assigned.Pods...)
		m.state.PodConfigs = source.Assigned.Configs
		m.state.ForceDeleted = source.Assigned.ForceDeleted
	}
}

// reuseConfigs saves memory. A worker keeps the Config of its pod's last update, so each pod could hold a copy of its own.
func (m *merged) reuseConfigs(previous merged) {
	for source, old := range previous.state.Configs {
		if old.Revision() == m.state.Configs[source].Revision() {
			m.state.Configs[source] = old
		}
	}
}

// define reports whether a file is the first to define a name, and otherwise adds a warning to its report.
func (m *merged) define(defined definitions, name string, file snapshot.File, report *desired.FileReport) (first bool) {
	earlier, taken := defined[name]
	if !taken {
		defined[name] = file
		return true
	}
	if !earlier.Disappeared && !file.Disappeared {
		warning := fmt.Sprintf("duplicate: %s in %s is ignored, as %s defines it first; rename or remove one", name, file.Path, earlier.Path)
		report.Warnings = append(report.Warnings, warning)
		m.duplicates = append(m.duplicates, warning)
	}
	return false
}
