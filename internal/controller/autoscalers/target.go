package autoscalers

import (
	"fmt"
	"slices"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// target is what an autoscaler scales.
type target struct {
	cache.Object
	scale    *catalog.Scale
	replicas int32
	selector labels.Selector
}

// TargetKind is that of the object which an autoscaler names.
func TargetKind(autoscaler *v2.HorizontalPodAutoscaler) schema.GroupKind {
	return schema.FromAPIVersionAndKind(autoscaler.Spec.ScaleTargetRef.APIVersion, autoscaler.Spec.ScaleTargetRef.Kind).GroupKind()
}

func (c *controller) targetOf(autoscaler *v2.HorizontalPodAutoscaler) (target, error) {
	kind, name := TargetKind(autoscaler), autoscaler.Spec.ScaleTargetRef.Name
	entries := c.catalog.Snapshot().Resources()
	i := slices.IndexFunc(entries, func(entry *catalog.Resource) bool { return entry.GroupKind() == kind })
	table := c.state.KindNamed(kind)
	if i < 0 || entries[i].Scale == nil || table == nil || table.Resource().MetadataOnly {
		return target{}, fmt.Errorf("a %s cannot be scaled; name a Deployment, StatefulSet, ReplicaSet or ReplicationController", kind)
	}
	object := table.Lookup(cache.Key{Namespace: autoscaler.Namespace, Name: name})
	if object == nil || object.GetDeletionTimestamp() != nil {
		return target{}, fmt.Errorf("there is no %s %s", kind.Kind, name)
	}
	replicas, _, selection := entries[i].Scale.Get(object)
	selector, err := labels.Parse(selection)
	if err != nil {
		return target{}, fmt.Errorf("reading the selector of %s %s: %w", kind.Kind, name, err)
	}
	return target{Object: object, scale: entries[i].Scale, replicas: replicas, selector: selector}, nil
}

func (t target) withReplicas(replicas int32) cache.Object {
	object := t.DeepCopyObject().(catalog.Object)
	t.scale.Set(object, replicas)
	return object
}

func (t target) selects(pod *v1.Pod) bool { return t.selector.Matches(labels.Set(pod.Labels)) }

// podsOf leaves out those that have ended or are being deleted.
func (c *controller) podsOf(scaled target) (pods []*v1.Pod) {
	for _, pod := range c.state.Pods.InNamespace(scaled.GetNamespace()) {
		if workload.Active(pod) && scaled.selects(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (c *controller) rivalOf(autoscaler *v2.HorizontalPodAutoscaler, scaled target) string {
	pods := c.podsOf(scaled)
	for _, other := range c.state.HorizontalPodAutoscalers.InNamespace(autoscaler.Namespace) {
		if other.UID == autoscaler.UID || other.DeletionTimestamp != nil {
			continue
		}
		if theirs, err := c.targetOf(other); err == nil && (theirs.GetUID() == scaled.GetUID() || slices.ContainsFunc(pods, theirs.selects)) {
			return other.Name
		}
	}
	return ""
}
