package workloads

import (
	"maps"
	"slices"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/status"
)

// mistakes says why what runs of a pod or another object is not what a file asks for, by the name that the file's report has for it.
type mistakes map[string]string

func mistakesOf(sources []desired.SourceReport) mistakes {
	found := mistakes{}
	for _, source := range sources {
		for _, file := range source.Files {
			maps.Copy(found, file.Conflicts)
			if file.Mistake == "" {
				continue
			}
			for _, name := range slices.Concat(file.Pods, file.Objects) {
				found[name] = "its manifest has an error, so the last good version stays: " + file.Mistake
			}
		}
	}
	return found
}

// BadFiles are the errors of the manifests that cannot be used, each beginning with its file.
func BadFiles(sources []desired.SourceReport) (texts []string) {
	for _, source := range sources {
		for _, file := range source.Files {
			if file.Mistake != "" {
				texts = append(texts, timeline.Line(file.Mistake))
			}
		}
	}
	return texts
}

// Warnings are sentences on all that is written and not in force.
func Warnings(sources []desired.SourceReport) (sentences []string) {
	for _, bad := range BadFiles(sources) {
		sentences = append(sentences, "A manifest has an error, and changes nothing: "+bad)
	}
	for _, source := range sources {
		for _, file := range source.Files {
			for _, conflict := range conflictsOf(file) {
				sentences = append(sentences, timeline.Wait{What: conflict}.Sentence(time.Time{}))
			}
		}
	}
	return sentences
}

// conflictsOf has them in the order of the objects' names.
func conflictsOf(file desired.FileReport) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(file.Conflicts)) {
		warnings = append(warnings, file.Conflicts[name])
	}
	return warnings
}

// withMistake keeps what else is wrong.
func withMistake(mistake, summary string, waits bool) string {
	sentence := timeline.Wait{What: mistake}.Sentence(time.Time{})
	if waits {
		sentence += " " + summary
	}
	return sentence
}

func (m mistakes) addToItem(item *Item, name string) {
	if mistake := m[name]; mistake != "" {
		item.Summary = withMistake(mistake, item.Summary, item.Waits)
		item.Phase, item.Waits, item.Stuck = Failed, true, true
	}
}

// addTo takes the pod's workload, or nil.
func (m mistakes) addTo(pod *status.Description, owner *Workload) {
	mistake := ""
	switch {
	case pod.State == status.StateGone:
	case owner != nil:
		pod.Owner = status.Owner{Kind: owner.Kind, Name: owner.Name}
		mistake = m[owner.Ref().String()]
	case desired.StaticSource(pod.Source):
		mistake = m[pod.Namespace+"/"+pod.Name]
	}
	if mistake != "" {
		pod.Summary = withMistake(mistake, pod.Summary, pod.Waits)
		pod.Waits, pod.Stuck = true, true
	}
}
