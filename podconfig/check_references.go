package podconfig

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
	"berth/internal/spelling"
	"berth/podconfig/internal/snapshot"
)

// maxSuggestions bounds the search for misspelt references, which compares each with every name.
const maxSuggestions = 100

// checkTogether finds duplicates, and references that lead nowhere.
func checkTogether(definitions []definition, result *Result) {
	// The merge gets each definition as a file of its own, so that its warnings can be put on a line.
	source := snapshot.Source{Report: desired.SourceReport{Name: desired.SourceFile}}
	for _, d := range definitions {
		file := snapshot.File{Path: fmt.Sprintf("%s:%d", d.path, d.contents.Line(d.written, "metadata.name"))}
		switch {
		case d.pod != nil:
			file.Pods = []desired.Pod{desired.NewPod(d.pod)}
		case d.resource != nil:
			file.Resources = []desired.Resource{{Ref: d.resource.Ref(), Object: d.resource.Object}}
		default:
			file.Objects = []*desired.Object{d.object}
		}
		source.Files = append(source.Files, file)
	}
	all := merge([]snapshot.Source{source})
	known := references{objects: map[podspec.Ref]*desired.Object{}}
	for object := range all.state.Configs[desired.SourceFile].Objects() {
		known.objects[object.Ref] = object
	}
	result.Pods = len(all.state.Pods)
	result.Objects = len(known.objects)
	for _, resource := range all.manifests.Resources {
		if template, _ := workloadspec.TemplateOf(resource.Object); template != nil {
			result.Workloads++
		} else {
			result.Objects++
		}
	}
	links := linksOf(definitions)
	for i, d := range definitions {
		for _, duplicate := range all.reports[0].Files[i].Warnings {
			result.add(d.finding(Warning, "metadata.name: "+duplicate))
		}
		for _, text := range links.broken(d) {
			result.add(d.finding(Warning, text))
		}
		pod, prefix := d.podAndPlace()
		if pod == nil {
			continue
		}
		for _, use := range podspec.UsesOf(pod.Namespace, &pod.Spec) {
			for _, text := range known.unresolved(use) {
				result.add(d.finding(Warning, prefix+text))
			}
		}
	}
}

type references struct {
	objects   map[podspec.Ref]*desired.Object
	suggested int
}

func (r *references) unresolved(use podspec.Use) (texts []string) {
	object := r.objects[use.Ref]
	switch {
	case ptr.Deref(use.Optional, false):
		return nil
	case object == nil:
		return []string{fmt.Sprintf("%s: %s is not among the valid objects of these files; %s", use.At, use.Ref, r.remedyForObject(use.Ref))}
	}
	if _, present := object.Data[use.Key]; use.Key != "" && !present {
		texts = append(texts, fmt.Sprintf("%s: %s", use.At.Child("key"), r.missingKey(object, use.Key)))
	}
	for i, item := range use.Items {
		_, isText := object.Data[item.Key]
		if _, isBinary := object.Binary[item.Key]; !isText && !isBinary {
			texts = append(texts, fmt.Sprintf("%s: %s", use.At.Child("items").Index(i).Child("key"), r.missingKey(object, item.Key)))
		}
	}
	return texts
}

func (r *references) remedyForObject(missing podspec.Ref) string {
	const remedy = "it must be in the same directory or URL as the pod"
	r.suggested++
	if r.suggested > maxSuggestions {
		return remedy
	}
	var names []string
	for ref := range r.objects {
		if ref.Kind == missing.Kind && ref.Namespace == missing.Namespace {
			names = append(names, ref.Name)
		}
	}
	return spelling.Suggest(missing.Name, names, remedy)
}

func (r *references) missingKey(object *desired.Object, key string) string {
	r.suggested++
	if r.suggested <= maxSuggestions {
		if nearest := spelling.Nearest(key, slices.Collect(maps.Keys(object.Data))); nearest != "" {
			return fmt.Sprintf("%s has no key %q; did you mean %q?", object.Ref, key, nearest)
		}
	}
	return object.MissingKey(key).Error()
}
