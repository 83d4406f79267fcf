package podconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/podconfig/internal/snapshot"
)

// merged is the outcome of a merge.
type merged struct {
	state     desired.State
	manifests desired.Manifests
	reports   []desired.SourceReport
	// duplicates are the warnings of all files about a name that is defined twice.
	duplicates []string
}

// definitions has the first of each name.
type definitions map[string]origin

// origin is one definition of a name.
type origin struct {
	file snapshot.File
	// version is equal for equal contents.
	source, version string
}

// merge is pure. It gives each pod name to its first definition, by order of source, file and document.
// All else goes the same way, but a static pod has the ConfigMaps and Secrets of its own source.
func merge(sources []snapshot.Source) merged {
	result := merged{
		state:     desired.State{Configs: map[string]*desired.Config{}, PodConfigs: map[types.UID]*desired.Config{}, NotSynced: map[string]desired.NotSynced{}},
		reports:   []desired.SourceReport{},
		manifests: desired.Manifests{Objects: map[podspec.Ref]*desired.Object{}, Incomplete: map[string]string{}},
	}
	// A lost kubeconfig or a mistyped --root-dir turns the API source off, and must not cost the assigned pods.
	if !slices.ContainsFunc(sources, func(source snapshot.Source) bool { return source.Report.Name == desired.SourceAPI }) {
		result.state.NotSynced[desired.SourceAPI] = desired.NotSynced{
			State:  desired.SourceAbsent,
			Reason: "an API server has assigned it, and the agent has no kubeconfig, neither from --kubeconfig nor in --root-dir",
		}
	}
	defined := definitions{}
	for _, source := range sources {
		result.addSource(source, defined)
	}
	return result
}

func (m *merged) addSource(source snapshot.Source, defined definitions) {
	name := source.Report.Name
	if source.NotSynced != nil {
		m.state.NotSynced[name] = *source.NotSynced
	}
	config := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}}
	if name != desired.SourceAPI {
		config.BadFile = m.noteGaps(source)
	}
	if source.Partial {
		config.State = desired.ConfigPartial
	}
	objects, report := definitions{}, source.Report
	report.Files = []desired.FileReport{}
	for _, file := range source.Files {
		here := func(version string) origin { return origin{file, name, version} }
		fileReport := file.Report
		fileReport.Warnings = slices.Clone(fileReport.Warnings)
		for _, pod := range file.Pods {
			if podName := desired.FullName(pod.Pod); m.define(defined, "pod "+podName, here(fmt.Sprint(pod.Revision())), &fileReport) {
				m.state.Pods = append(m.state.Pods, pod)
				fileReport.Pods = append(fileReport.Pods, podName)
			}
		}
		for _, object := range file.Objects {
			if m.define(objects, object.String(), here(fmt.Sprint(object.Revision())), &fileReport) {
				config.Objects[object.Ref] = object
				m.manifests.Objects[object.Ref] = cmp.Or(m.manifests.Objects[object.Ref], object)
				fileReport.Objects = append(fileReport.Objects, object.String())
			}
		}
		for _, resource := range file.Resources {
			if m.define(defined, resource.String(), here(resource.Digest), &fileReport) {
				resource.Source, resource.File = name, file.Path
				m.manifests.Resources = append(m.manifests.Resources, resource)
				fileReport.Objects = append(fileReport.Objects, resource.String())
			}
		}
		report.Files = append(report.Files, fileReport)
	}
	m.state.Configs[name] = desired.NewConfig(config)
	m.reports = append(m.reports, report)
	if name == desired.SourceAPI {
		// A pod that repeats a static pod's name is passed on too, so that it is refused in its status and can be finalized.
		m.state.Pods = append(m.state.Pods, source.Assigned.Pods...)
		maps.Copy(m.state.PodConfigs, source.Assigned.Configs)
		m.state.ForceDeleted = source.Assigned.ForceDeleted
	}
}

// noteGaps records why a static source may define more than it shows, and returns the error of its first bad file.
// A file with a last good copy counts too, as something may have been moved into it.
func (m *merged) noteGaps(source snapshot.Source) (badFile string) {
	for _, file := range slices.Backward(source.Files) {
		badFile = cmp.Or(file.Report.Mistake, badFile)
		if file.Report.State == desired.Failing {
			m.manifests.Incomplete[source.Report.Name] = file.Path + " cannot be read and might define it; fix or remove that file"
		}
	}
	if source.NotSynced != nil {
		m.manifests.Incomplete[source.Report.Name] = source.NotSynced.Reason
	}
	if source.Report.State == desired.Unread {
		m.manifests.Unread = source.Report.Location
	}
	m.manifests.Partial = m.manifests.Partial || source.Partial || source.NotSynced != nil && source.NotSynced.State == desired.SourceUnknown
	m.manifests.BadFile = cmp.Or(m.manifests.BadFile, badFile)
	return badFile
}

// addLocal adds the pods that the node's own controllers have made, and gives static pods their claims.
func (m *merged) addLocal(local desired.LocalState) {
	claims := desired.LocalClaims{}
	for _, resource := range m.manifests.Resources {
		if resource.Kind == podspec.KindClaim {
			// The controllers have yet to store a new one.
			claims[types.NamespacedName{Namespace: resource.Namespace, Name: resource.Name}] = desired.LocalClaim{Pending: true}
		}
	}
	maps.Copy(claims, local.Claims)
	static := 0
	for _, pod := range m.state.Pods {
		if !desired.Static(pod.Pod) {
			break
		}
		static++
		if len(podspec.ClaimNames(pod.Pod)) > 0 {
			m.state.PodConfigs[pod.UID] = m.state.ConfigOf(pod.Pod).WithClaims(pod.Pod, claims)
		}
	}
	// They go before the assigned pods, as those can run elsewhere.
	m.state.Pods = slices.Insert(m.state.Pods, static, local.Pods...)
	maps.Copy(m.state.PodConfigs, local.Configs)

	// With the controllers' store lost, only the manifests can replace a running pod that it had.
	for _, name := range []string{desired.SourceHTTP, desired.SourceFile} {
		if notSynced, found := m.state.NotSynced[name]; found && notSynced.State != desired.SourceAbsent {
			m.state.NotSynced[desired.SourceLocal] = desired.NotSynced{State: notSynced.State, Reason: notSynced.Reason}
		}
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
func (m *merged) define(defined definitions, name string, this origin, report *desired.FileReport) (first bool) {
	earlier, taken := defined[name]
	if !taken {
		defined[name] = this
		return true
	}
	if !earlier.file.Disappeared && !this.file.Disappeared {
		warning := fmt.Sprintf("duplicate: %s in %s is ignored, as %s defines it first; rename or remove one", name, this.file.Path, earlier.file.Path)
		report.Warnings = append(report.Warnings, warning)
		m.duplicates = append(m.duplicates, warning)
		// The directory may overrule the URL on purpose.
		if earlier.source == this.source && earlier.version != this.version {
			if report.Conflicts == nil {
				report.Conflicts = map[string]string{}
			}
			report.Conflicts[strings.TrimPrefix(name, "pod ")] = warning
		}
	}
	return false
}
