package localplane

import (
	"cmp"
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/api/ingressspec"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
	"berth/internal/controller/cache"
)

// applyConfigs shows the controllers each change of a ConfigMap or a Secret, and retains those that have gone.
// kustomize gives one a new name with each change, and the old pods must be able to restart until the new ones serve.
func (c *controlPlane) applyConfigs(before map[podspec.Ref]*desired.Object) {
	for ref, object := range c.manifests.Objects {
		if ref.Kind != podspec.KindRuntimeClass && object.Revision() != before[ref].Revision() {
			c.put(forControllers(object))
		}
	}
	for ref, object := range before {
		if ref.Kind == podspec.KindRuntimeClass || c.manifests.Objects[ref] != nil {
			continue
		}
		c.retained[ref] = object
		c.unsavedNotes.Insert(ref)
		if stored := c.store.Find(ref); stored != nil {
			c.store.Drop(stored)
		}
	}
	c.putIssued()
}

// forControllers has only an object's revision, as they need only know that it has changed, and what an Ingress can use.
func forControllers(object *desired.Object) cache.Object {
	meta := metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, UID: types.UID(object.Kind)}
	revision := object.Revision()
	data := map[string][]byte{cache.DigestKey: revision[:]}
	if object.Kind == podspec.KindSecret {
		meta.UID = cache.ManifestSecretUID
		maps.Copy(data, ingressspec.UsedOf(object.Data))
		return &v1.Secret{ObjectMeta: meta, Data: data}
	}
	return &v1.ConfigMap{ObjectMeta: meta, BinaryData: data}
}

// releaseConfigs ends the retention of all but those that an earlier version uses and no present one does.
func (c *controlPlane) releaseConfigs() {
	if len(c.retained) == 0 {
		return
	}
	earlier, present := sets.New[podspec.Ref](), sets.New[podspec.Ref]()
	note := func(needs sets.Set[podspec.Ref], namespace string, spec *v1.PodSpec) {
		for _, use := range podspec.UsesOf(namespace, spec) {
			needs.Insert(use.Ref)
		}
	}
	for _, pod := range c.store.State.Pods.All() {
		if !desired.Terminal(pod.Status.Phase) {
			note(earlier, pod.Namespace, &pod.Spec)
		}
	}
	for _, set := range c.store.State.ReplicaSets.All() {
		if *set.Spec.Replicas > 0 {
			note(earlier, set.Namespace, &set.Spec.Template.Spec)
		}
	}
	for _, resource := range c.manifests.Resources {
		if template, _ := workloadspec.TemplateOf(resource.Object); template != nil {
			note(present, resource.Namespace, &template.Spec)
		}
	}
	for ref := range c.retained {
		if c.manifests.Objects[ref] != nil || !earlier.Has(ref) || present.Has(ref) {
			delete(c.retained, ref)
			c.unsavedNotes.Insert(ref)
		}
	}
}

// configOf has the objects that a pod refers to.
func (c *controlPlane) configOf(pod *v1.Pod) *desired.Config {
	contents := desired.ConfigContents{Objects: map[podspec.Ref]*desired.Object{}}
	uses := podspec.UsesOf(pod.Namespace, &pod.Spec)
	if class, named := podspec.RuntimeClassOf(&pod.Spec); named {
		uses = append(uses, podspec.Use{Ref: class})
	}
	for _, use := range uses {
		switch object := cmp.Or(c.manifests.Objects[use.Ref], c.retained[use.Ref]); {
		case object != nil:
			contents.Objects[use.Ref] = object
		// A stored pod is there before its source is, and would start without an optional object.
		case c.manifests.Unread != "":
			contents.State, contents.PendingReason = desired.ConfigPending, "waiting for "+c.manifests.Unread+" to be read"
		case c.manifests.Partial:
			contents.State = desired.ConfigPartial
		}
	}
	contents.BadFile = c.manifests.BadFile
	return desired.NewConfig(contents)
}
