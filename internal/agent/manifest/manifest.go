// Package manifest reads Kubernetes manifests as people save them, and explains what is wrong with them.
package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/api/autoscaling"
	"berth/internal/api/podspec"
	"berth/internal/spelling"
	"berth/internal/yamltree"
)

const (
	// maxProblems bounds the work on one input. The others keep an error readable.
	maxProblems     = 200
	maxQuoted       = 10
	maxProblemBytes = 1000
)

// Objects are the contents of a manifest, as written: valid, but without defaults.
type Objects struct {
	Pods           []*v1.Pod              `json:"pods"`
	ConfigMaps     []*v1.ConfigMap        `json:"configMaps,omitempty"`
	RuntimeClasses []*nodev1.RuntimeClass `json:"runtimeClasses,omitempty"`
	Secrets        []*v1.Secret           `json:"secrets,omitempty"`
	Resources      []Resource             `json:"resources,omitempty"`
	Ignored        []Ignored              `json:"ignored,omitempty"`
	// Size is that of the whole manifest.
	Size yamltree.Size `json:"size"`
}

// Parse reads YAML or JSON. An error means that nothing of the input may be used.
// Its text starts with name and, where known, the line and the field. It never quotes an env value.
func Parse(name string, data []byte) (Objects, error) {
	contents := Read(data)
	if len(contents.Problems) == 0 {
		return contents.Objects, nil
	}
	var texts []string
	for _, problem := range contents.Problems {
		texts = append(texts, problem.Error())
	}
	if len(texts) > maxQuoted {
		texts = append(texts[:maxQuoted], "and more")
	}
	return Objects{}, fmt.Errorf("%s: %s", name, strings.Join(texts, "; "))
}

// Contents are all that can be told of a manifest, even of one with mistakes.
type Contents struct {
	// Objects are those without a problem.
	Objects
	Problems []yamltree.Problem
	lines    map[metav1.Object]fieldLines
}

// Line is where a field of one of the Objects is written.
func (c Contents) Line(object metav1.Object, field string) int { return c.lines[object].of(field) }

// fieldLines holds the line of each field of an object by its path, and under "" that of the object itself.
type fieldLines map[string]int

// of falls back to the nearest parent that was written.
func (l fieldLines) of(path string) int {
	for path != "" && l[path] == 0 {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return l[path]
}

// Read is Parse for a caller that wants each problem apart.
func Read(data []byte) Contents {
	text, err := parseText(data)
	if err != nil {
		problem, located := errors.AsType[yamltree.Problem](err)
		if !located {
			problem.Text = err.Error()
		}
		return Contents{Problems: []yamltree.Problem{problem}}
	}
	r := &reader{objects: Objects{Size: text.Size}, objectLines: map[metav1.Object]fieldLines{}}
	for _, document := range text.Documents {
		r.object(document, "")
	}
	return Contents{r.objects, r.problems, r.objectLines}
}

func parseText(data []byte) (yamltree.Text, error) {
	if len(data) > MaxBytes {
		return yamltree.Text{}, ErrTooLarge
	}
	text, err := yamltree.Parse(data, yamltree.Limits{Values: maxValues, Bytes: maxTextBytes, Items: maxItems})
	if err == nil && len(text.Documents) == 0 {
		err = errors.New("is empty; to run no pods from it, remove it or write a List with no items")
	}
	return text, err
}

type reader struct {
	decoder
	objects     Objects
	objectLines map[metav1.Object]fieldLines
}

// object reads a document, or an item of a list of the kind inList.
func (r *reader) object(node *yaml.Node, inList string) {
	if r.aborted {
		return
	}
	node = yamltree.FollowAlias(node)
	if node.Kind != yaml.MappingNode {
		r.fail(node, nil, "expected an object with apiVersion and kind, found "+yamltree.Describe(node))
		return
	}
	r.lines = fieldLines{"": node.Line}
	var header metav1.TypeMeta
	var metadata *yaml.Node
	versionAt, kindAt := node, node
	if inList == "PodList" {
		header = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	}
	for _, entry := range r.entries(node, nil) {
		switch entry.key.Value {
		case "apiVersion":
			header.APIVersion = yamltree.FollowAlias(entry.value).Value
			versionAt = entry.key
		case "kind":
			header.Kind = yamltree.FollowAlias(entry.value).Value
			kindAt = entry.key
		case "metadata":
			metadata = entry.value
		}
	}
	isList := inList == "" && (header.Kind == "List" || header.Kind == "PodList")
	known := kind{name: header.Kind, apiVersion: "v1"}
	rank := Rank(header.Kind)
	if rank >= 0 {
		known = kinds()[rank]
	}
	why, ignored := whyIgnored(header)
	hooks := textAt(metadata, "annotations", helmHookAnnotation)
	switch {
	case header.Kind == "":
		r.fail(kindAt, field.NewPath("kind"), "is missing; write one, such as kind: Deployment")
	case rank < 0 && !isList && ignored:
		r.ignore(node, header.Kind, metadata, why)
	case rank < 0 && !isList:
		r.fail(kindAt, field.NewPath("kind"), fmt.Sprintf("%q cannot be read here; %s", header.Kind, suggestKind(header.Kind)))
	case header.Kind == autoscaling.Kind && strings.HasPrefix(header.APIVersion, "autoscaling/v2beta"):
		// Older charts have these, and an error would take the whole application with it.
		r.ignore(node, header.Kind, metadata, ignoredKind{reason: "Kubernetes has dropped its version; write apiVersion: autoscaling/v2", missed: true})
	case !known.isServedAs(header.APIVersion):
		r.fail(versionAt, field.NewPath("apiVersion"), fmt.Sprintf("is %q; write apiVersion: %s", header.APIVersion, known.apiVersion))
	case isList:
		r.list(node, header.Kind)
	case isForOtherHooks(hooks):
		r.ignore(node, header.Kind, metadata, ignoredKind{reason: "Helm would create it only for a test, a rollback or a deletion"})
	case known.define != nil:
		r.resource(node, known.define(), header.GroupVersionKind().Version)
	case header.Kind == "ConfigMap":
		r.configMap(node)
	case header.Kind == "RuntimeClass":
		r.runtimeClass(node)
	case header.Kind == "Secret":
		r.secret(node)
	default:
		r.pod(node)
	}
}

// textAt is the text under some keys of a node, or "". The decoding of the node reports its mistakes.
func textAt(node *yaml.Node, keys ...string) string {
	for _, key := range keys {
		if node == nil || yamltree.FollowAlias(node).Kind != yaml.MappingNode {
			return ""
		}
		entries := new(decoder).entries(yamltree.FollowAlias(node), nil)
		i := slices.IndexFunc(entries, func(e entry) bool { return e.key.Value == key })
		if i < 0 {
			return ""
		}
		node = entries[i].value
	}
	return yamltree.FollowAlias(node).Value
}

func (r *reader) ignore(node *yaml.Node, kind string, metadata *yaml.Node, why ignoredKind) {
	const maxName = 253
	r.objects.Ignored = append(r.objects.Ignored, Ignored{
		Kind:   fmt.Sprintf("%.*s", maxName, kind),
		Name:   fmt.Sprintf("%.*s", maxName, textAt(metadata, "name")),
		Reason: why.reason,
		Missed: why.missed,
		Line:   node.Line,
	})
}

func (r *reader) list(node *yaml.Node, kind string) {
	// Each item is decoded by its own kind, so the list is decoded without them.
	envelope := &yaml.Node{Kind: yaml.MappingNode, Line: node.Line, Style: node.Style}
	var items []*yaml.Node
	itemsWritten := false
	for _, entry := range r.entries(node, nil) {
		value := yamltree.FollowAlias(entry.value)
		if entry.key.Value == "items" && value.Kind == yaml.SequenceNode {
			items, itemsWritten = value.Content, true
			continue
		}
		// Go writes an empty list as null.
		itemsWritten = itemsWritten || entry.key.Value == "items" && value.Value == "null"
		envelope.Content = append(envelope.Content, entry.key, entry.value)
	}
	// A list that was cut off before its first item must not read as "no pods".
	if r.decode(envelope, &metav1.List{}) && !itemsWritten {
		r.fail(node, field.NewPath("items"), "is missing; to run no pods, write items: []")
	}
	for _, item := range items {
		r.object(item, kind)
	}
}

func (r *reader) pod(node *yaml.Node) {
	if len(r.objects.Pods) == MaxPods {
		r.abort(node, fmt.Sprintf("more than the limit of %d pods; split the manifest", MaxPods))
		return
	}
	pod := &v1.Pod{}
	if !r.decode(node, pod) {
		return
	}
	// What a server filled in, as in the output of kubectl get, says nothing about this node.
	pod = &v1.Pod{ObjectMeta: authoredMeta(pod.ObjectMeta), Spec: pod.Spec, Status: v1.PodStatus{Conditions: gateConditions(pod)}}
	defaulted := pod.DeepCopy()
	podspec.SetDefaults(defaulted)
	if r.accept(pod, suggestVolumes(&pod.Spec, podspec.Validate(defaulted))) {
		r.objects.Pods = append(r.objects.Pods, pod)
	}
}

// suggestVolumes adds the nearest volume's name to the error of a mount that names none.
func suggestVolumes(spec *v1.PodSpec, errs field.ErrorList) field.ErrorList {
	var names []string
	for _, volume := range spec.Volumes {
		names = append(names, volume.Name)
	}
	for _, err := range errs[:min(len(errs), maxQuoted)] {
		if name, isText := err.BadValue.(string); isText && strings.HasPrefix(err.Detail, "no volume has this name") {
			if nearest := spelling.Nearest(name, names); nearest != "" {
				err.Detail += fmt.Sprintf(", or did you mean %q?", nearest)
			}
		}
	}
	return errs
}

// gateConditions are the one part of a status that a manifest can set: without an API server, nothing else could open a readiness gate.
func gateConditions(pod *v1.Pod) []v1.PodCondition {
	return slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool {
		return !slices.Contains(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: c.Type})
	})
}

func authoredMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: meta.Annotations}
}

// accept reports the validation errors of the current object, and whether it has none.
func (r *reader) accept(object metav1.Object, errs field.ErrorList) bool {
	for _, err := range errs[:min(len(errs), maxProblems+1)] {
		r.problem(r.lines.of(err.Field), err.Error())
	}
	r.objectLines[object] = r.lines
	return len(errs) == 0
}
