// Package manifest reads Kubernetes manifests as people save them, and explains what is wrong with them.
package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"berth/internal/podspec"
	"berth/internal/yamltree"
)

// Limits on one file or URL body.
const (
	MaxBytes = 4 << 20
	MaxPods  = 1000
	// maxValues counts values after aliases are expanded, which is what stops an alias bomb.
	maxValues = yamltree.MaxValues
	maxDepth  = yamltree.MaxDepth
	// maxProblems keeps an error readable.
	maxProblems = 10
)

// ErrTooLarge is the error for input past MaxBytes.
var ErrTooLarge = fmt.Errorf("larger than the limit of %d MiB; split it", MaxBytes>>20)

// Objects are the contents of a manifest, as written: valid, but without defaults.
type Objects struct {
	Pods       []*v1.Pod       `json:"pods"`
	ConfigMaps []*v1.ConfigMap `json:"configMaps,omitempty"`
	Secrets    []*v1.Secret    `json:"secrets,omitempty"`
}

// Parse reads YAML or JSON. An error means that nothing of the input may be used.
// Its text starts with name and, where known, the line and the field. It never quotes an env value.
func Parse(name string, data []byte) (Objects, error) {
	objects, err := parse(data)
	if err != nil {
		return Objects{}, fmt.Errorf("%s: %w", name, err)
	}
	return objects, nil
}

func parse(data []byte) (Objects, error) {
	if len(data) > MaxBytes {
		return Objects{}, ErrTooLarge
	}
	documents, err := yamltree.Parse(data)
	if err != nil {
		return Objects{}, err
	}
	if len(documents) == 0 {
		return Objects{}, errors.New("is empty; to run no pods from it, remove it or write a List with no items")
	}
	r := &reader{binder: binder{budget: maxValues}}
	for _, document := range documents {
		r.object(document, "")
	}
	if len(r.problems) > 0 {
		return Objects{}, errors.New(strings.Join(r.problems, "; "))
	}
	return r.objects, nil
}

type reader struct {
	binder
	objects Objects
}

// object reads a document, or an item of a list of the kind inList.
func (r *reader) object(node *yaml.Node, inList string) {
	node = yamltree.FollowAlias(node)
	if node.Kind != yaml.MappingNode {
		r.fail(node, nil, "expected an object with apiVersion and kind, found "+yamltree.Describe(node))
		return
	}
	r.lines = map[string]int{}
	var header metav1.TypeMeta
	if inList == "PodList" {
		header = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	}
	for _, entry := range r.entries(node, nil, 0) {
		switch entry.key.Value {
		case "apiVersion":
			header.APIVersion = yamltree.FollowAlias(entry.value).Value
		case "kind":
			header.Kind = yamltree.FollowAlias(entry.value).Value
		}
	}
	isList := inList == "" && (header.Kind == "List" || header.Kind == "PodList")
	switch {
	case header.Kind == "":
		r.fail(node, field.NewPath("kind"), "is missing; write kind: Pod")
	case header.Kind != "Pod" && header.Kind != "ConfigMap" && header.Kind != "Secret" && !isList:
		r.fail(node, field.NewPath("kind"), fmt.Sprintf("%q cannot be read here; a manifest holds Pod, ConfigMap, Secret, PodList or List", header.Kind))
	case header.APIVersion != "v1":
		r.fail(node, field.NewPath("apiVersion"), fmt.Sprintf("is %q; write apiVersion: v1", header.APIVersion))
	case isList:
		r.list(node, header.Kind)
	case header.Kind == "ConfigMap":
		r.configMap(node)
	case header.Kind == "Secret":
		r.secret(node)
	default:
		r.pod(node)
	}
}

func (r *reader) list(node *yaml.Node, kind string) {
	var list struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ListMeta `json:"metadata"`
		Items           []*yaml.Node    `json:"items"`
	}
	// A list that was cut off before its first item must not read as "no pods".
	itemsWritten := slices.ContainsFunc(r.entries(node, nil, 0), func(e entry) bool {
		return e.key.Value == "items" && (!yamltree.IsNull(e.value) || e.value.Value == "null")
	})
	if r.decode(node, reflect.ValueOf(&list).Elem()) && !itemsWritten {
		r.fail(node, field.NewPath("items"), "is missing; to run no pods, write items: []")
	}
	for _, item := range list.Items {
		if item != nil {
			r.object(item, kind)
		}
	}
}

func (r *reader) pod(node *yaml.Node) {
	if len(r.objects.Pods) == MaxPods {
		r.abort(node, fmt.Sprintf("more than the limit of %d pods; split the manifest", MaxPods))
		return
	}
	pod := &v1.Pod{}
	if !r.decode(node, reflect.ValueOf(pod).Elem()) {
		return
	}
	// What a server filled in, as in the output of kubectl get, says nothing about this node.
	pod = &v1.Pod{ObjectMeta: authoredMeta(pod.ObjectMeta), Spec: pod.Spec, Status: v1.PodStatus{Conditions: gateConditions(pod)}}
	defaulted := pod.DeepCopy()
	podspec.SetDefaults(defaulted)
	r.report(node, podspec.Validate(defaulted))
	r.objects.Pods = append(r.objects.Pods, pod)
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

// report places each validation error on the line of its field, or of the nearest parent that was written.
func (r *reader) report(object *yaml.Node, errs field.ErrorList) {
	for _, err := range errs {
		line := object.Line
		for path := err.Field; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			if written, ok := r.lines[path]; ok {
				line = written
				break
			}
		}
		r.problem(line, err.Error())
	}
}
