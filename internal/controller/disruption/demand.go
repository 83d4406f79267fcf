package disruption

import (
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

const useNumber = "give the budget a minAvailable that is a number"

// demand is how many pods there should be, and how many of them a budget keeps.
type demand struct {
	expected, healthy int32
	// unmanaged names a pod that is left out of expected.
	unmanaged string
}

func (c controller) demandOf(budget *policyv1.PodDisruptionBudget, pods []*v1.Pod) (d demand, err error) {
	spec := &budget.Spec
	if spec.MinAvailable == nil && spec.MaxUnavailable == nil {
		return d, nil
	}
	if spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.Int {
		return demand{expected: int32(len(pods)), healthy: spec.MinAvailable.IntVal}, nil
	}
	// The other forms go by the owners' sizes, so that a pod which is missing counts as unavailable.
	counted := map[types.UID]bool{}
	expected := 0
	for _, pod := range pods {
		reference := metav1.GetControllerOfNoCopy(pod)
		owner := c.scalableOwner(pod)
		switch {
		case reference == nil:
			d.unmanaged = pod.Name
		case owner == nil && !workload.Active(pod):
			// It is on its way out, and will not be replaced.
		case owner == nil:
			return demand{}, fmt.Errorf("pod %s belongs to %s %s, which has no number of replicas or does not exist; %s", pod.Name, reference.Kind, reference.Name, useNumber)
		case !counted[owner.GetUID()]:
			counted[owner.GetUID()] = true
			expected = min(expected+int(replicasOf(owner)), math.MaxInt32)
		}
	}
	d.expected = int32(expected)
	// The API has checked both.
	if spec.MinAvailable != nil {
		healthy, _ := intstr.GetScaledValueFromIntOrPercent(spec.MinAvailable, expected, true)
		d.healthy = int32(healthy)
	} else {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true)
		d.healthy = int32(max(0, expected-unavailable))
	}
	return d, nil
}

func (c controller) scalable() []cache.Kind {
	return []cache.Kind{c.state.Deployments, c.state.ReplicaSets, c.state.StatefulSets, c.state.ReplicationControllers}
}

// scalableOwner returns nil if the pod has none. That of a Deployment's pod is the Deployment, whichever ReplicaSet lies between.
func (c controller) scalableOwner(object cache.Object) cache.Object {
	for _, owners := range c.scalable() {
		key, controlled := workload.ControllerKey(object, owners.Resource())
		if !controlled {
			continue
		}
		owner := owners.Lookup(key)
		if owner == nil || !metav1.IsControlledBy(object, owner) {
			return nil
		}
		if _, isSet := owner.(*appsv1.ReplicaSet); isSet {
			if _, rolled := workload.ControllerKey(owner, c.state.Deployments.Resource()); rolled {
				return c.scalableOwner(owner)
			}
		}
		return owner
	}
	return nil
}

func replicasOf(owner cache.Object) int32 {
	switch owner := owner.(type) {
	case *appsv1.Deployment:
		return *owner.Spec.Replicas
	case *appsv1.ReplicaSet:
		return *owner.Spec.Replicas
	case *appsv1.StatefulSet:
		return *owner.Spec.Replicas
	case *v1.ReplicationController:
		return *owner.Spec.Replicas
	}
	return 0
}
