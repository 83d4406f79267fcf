package workloads

import (
	"slices"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/status"
)

// mistakes has the error of the file that defines a pod or another object, by the name that the file's report has for it.
type mistakes map[string]string

func mistakesOf(sources []desired.SourceReport) mistakes {
	found := mistakes{}
	for _, source := range sources {
		for _, file := range source.Files {
			if file.Mistake == "" {
				continue
			}
			for _, name := range slices.Concat(file.Pods, file.Objects) {
				found[name] = file.Mistake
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

// withMistake keeps what else is wrong.
func withMistake(mistake, summary string, waits bool) string {
	sentence := timeline.Wait{What: "its manifest has an error, so the last good version stays: " + mistake}.Sentence(time.Time{})
	if waits {
		sentence += " " + summary
	}
	return sentence
}

func (m mistakes) addToItem(item *Item) {
	if mistake := m[item.Ref().String()]; mistake != "" {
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
