// Package history keeps the templates of a StatefulSet or a DaemonSet as ControllerRevisions, which kubectl rollout reads.
package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// HashLabel is on a StatefulSet's revisions.
const HashLabel = "controller.kubernetes.io/hash"

const causeAnnotation = "kubernetes.io/change-cause"

// History is an owner's revisions.
type History struct {
	// Newest has the owner's template. It is stored once Record has been carried out.
	Newest *appsv1.ControllerRevision
	Record []reconcile.Write
	// earlier are the others, the oldest first.
	earlier []*appsv1.ControllerRevision
}

// Of takes the revisions that the owner controls. A new one gets the owner's hash as a label, or with "" its own.
func Of(table *cache.Table[*appsv1.ControllerRevision], owner workload.Owner, owned []*appsv1.ControllerRevision, template *v1.PodTemplateSpec, podHash string) History {
	owned = slices.SortedStableFunc(slices.Values(owned), func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	next := int64(1)
	if len(owned) > 0 {
		next = owned[len(owned)-1].Revision + 1
	}
	for i, revision := range slices.Backward(owned) {
		if !holds(revision, template) {
			continue
		}
		h := History{Newest: revision, earlier: slices.Concat(owned[:i], owned[i+1:])}
		if i < len(owned)-1 {
			// The owner has gone back to this template.
			h.Newest = revision.DeepCopy()
			h.Newest.Revision = next
			h.Record = []reconcile.Write{{Verb: reconcile.Update, Object: h.Newest}}
		}
		return h
	}
	data := patchTo(template)
	for salt := 0; ; salt++ {
		revision := newRevision(owner, template, data, podHash, salt)
		revision.Revision = next
		switch holder := table.Get(cache.KeyOf(revision)); {
		case holder == nil:
			event := &reconcile.Event{About: owner.Object, FailureReason: "FailedCreate"}
			return History{Newest: revision, Record: []reconcile.Write{{Verb: reconcile.Create, Object: revision, Event: event}}, earlier: owned}
		case holds(holder, template):
			// An earlier owner of this name has left it, and it is about to be collected or orphaned. Another name would restart that owner's pods.
			return History{Newest: holder, earlier: owned}
		}
	}
}

func newRevision(owner workload.Owner, template *v1.PodTemplateSpec, data []byte, podHash string, salt int) *appsv1.ControllerRevision {
	sum := fnv.New32a()
	// A hash takes every write.
	_, _ = fmt.Fprintf(sum, "%s %s %d %s", owner.Resource.Kind, owner.GetName(), salt, data)
	hash := rand.SafeEncodeString(fmt.Sprintf("%010d", sum.Sum32()))
	// A StatefulSet's pods have the name as the value of a label.
	prefix := strings.TrimRight(owner.GetName()[:min(len(owner.GetName()), validation.DNS1123LabelMaxLength-len(hash)-1)], ".-")
	own := labels.Set{HashLabel: hash}
	if podHash != "" {
		own = labels.Set{appsv1.ControllerRevisionHashLabelKey: podHash}
	}
	annotations := maps.Clone(owner.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return key != causeAnnotation })
	return &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: data}, ObjectMeta: metav1.ObjectMeta{
		Namespace:       owner.GetNamespace(),
		Name:            prefix + "-" + hash,
		Labels:          labels.Merge(template.Labels, own),
		Annotations:     annotations,
		OwnerReferences: []metav1.OwnerReference{owner.Reference()},
	}}
}

// patchTo returns the patch that kubectl rollout undo sends. kubectl compares its bytes, which need their keys in order.
func patchTo(template *v1.PodTemplateSpec) []byte {
	// An API type always converts and encodes.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(template)
	fields["$patch"] = "replace"
	patch, _ := json.Marshal(map[string]map[string]map[string]any{"spec": {"template": fields}})
	return patch
}

// TemplateOf returns nil for a revision that holds none. The template has today's defaults, as its owner's has.
func TemplateOf(revision *appsv1.ControllerRevision) *v1.PodTemplateSpec {
	var patch struct {
		Spec struct{ Template *v1.PodTemplateSpec }
	}
	if json.Unmarshal(revision.Data.Raw, &patch) != nil || patch.Spec.Template == nil {
		return nil
	}
	podspec.SetTemplateDefaults(&patch.Spec.Template.Spec)
	return patch.Spec.Template
}

func holds(revision *appsv1.ControllerRevision, template *v1.PodTemplateSpec) bool {
	held := TemplateOf(revision)
	wanted := template.DeepCopy()
	podspec.SetTemplateDefaults(&wanted.Spec)
	return equality.Semantic.DeepEqual(held, wanted)
}

// Named returns nil for a revision that the history lacks.
func (h History) Named(name string) *appsv1.ControllerRevision {
	for _, revision := range append([]*appsv1.ControllerRevision{h.Newest}, h.earlier...) {
		if revision.Name == name {
			return revision
		}
	}
	return nil
}

// Prune deletes the oldest revisions that are not in use, down to a limit. A negative one keeps them all.
func (h History) Prune(limit int32, inUse func(*appsv1.ControllerRevision) bool) (deletes []reconcile.Write) {
	if limit < 0 || len(h.earlier) <= int(limit) {
		return nil
	}
	unused := slices.DeleteFunc(slices.Clone(h.earlier), func(revision *appsv1.ControllerRevision) bool {
		return revision.DeletionTimestamp != nil || inUse(revision)
	})
	for _, revision := range unused[:max(0, len(unused)-int(limit))] {
		deletes = append(deletes, reconcile.Write{Verb: reconcile.Delete, Object: revision, Deletion: reconcile.Deletion{IfUnchanged: true}})
	}
	return deletes
}
