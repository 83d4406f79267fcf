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
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// target is what an autoscaler scales.
type target struct {
	cache.Object
	// A built-in kind has a scale, and a custom one a reading.
	scale    *catalog.Scale
	reading  *scaleReading
	replicas int32
	selector labels.Selector
}

// TargetKind is that of the object which an autoscaler names.
func TargetKind(autoscaler *v2.HorizontalPodAutoscaler) schema.GroupKind {
	return schema.FromAPIVersionAndKind(autoscaler.Spec.ScaleTargetRef.APIVersion, autoscaler.Spec.ScaleTargetRef.Kind).GroupKind()
}

func targetKey(autoscaler *v2.HorizontalPodAutoscaler) cache.Key {
	return cache.Key{Namespace: autoscaler.Namespace, Name: autoscaler.Spec.ScaleTargetRef.Name}
}

// targetResource gives a nil table for a kind that is not served.
func (c *controller) targetResource(autoscaler *v2.HorizontalPodAutoscaler) (cache.Kind, *catalog.Resource) {
	kind := TargetKind(autoscaler)
	entries := c.catalog.Snapshot().Resources()
	i := slices.IndexFunc(entries, func(entry *catalog.Resource) bool { return entry.GroupKind() == kind })
	if i < 0 {
		return nil, nil
	}
	return c.state.KindNamed(kind), entries[i]
}

func (c *controller) targetOf(autoscaler *v2.HorizontalPodAutoscaler) (target, error) {
	kind, name := TargetKind(autoscaler), autoscaler.Spec.ScaleTargetRef.Name
	table, entry := c.targetResource(autoscaler)
	if table == nil || entry.New != nil && entry.Scale == nil {
		return target{}, fmt.Errorf("a %s cannot be scaled; name a Deployment, StatefulSet, ReplicaSet, ReplicationController or, in a cluster, a custom resource with a scale", kind)
	}
	object := table.Lookup(targetKey(autoscaler))
	if object == nil || object.GetDeletionTimestamp() != nil {
		return target{}, fmt.Errorf("there is no %s %s", kind.Kind, name)
	}
	if entry.New == nil {
		return c.customTarget(autoscaler, object)
	}
	replicas, _, selection := entry.Scale.Get(object)
	selector, err := labels.Parse(selection)
	if err != nil {
		return target{}, fmt.Errorf("reading the selector of %s %s: %w", kind.Kind, name, err)
	}
	return target{Object: object, scale: entry.Scale, replicas: replicas, selector: selector}, nil
}

func (t target) rescale(replicas int32) reconcile.Write {
	if t.reading != nil {
		t.reading.outdated = true
		return reconcile.Write{Verb: reconcile.SetReplicas, Object: t.Object, Replicas: replicas}
	}
	object := t.DeepCopyObject().(catalog.Object)
	t.scale.Set(object, replicas)
	return reconcile.Write{Verb: reconcile.Update, Object: object}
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
