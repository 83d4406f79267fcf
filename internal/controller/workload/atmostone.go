package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/controller/cache"
)

// Owners finds the objects that can control a pod. An absent one is nil.
type Owners interface {
	Job(key cache.Key) *batchv1.Job
	ReplicaSet(key cache.Key) *appsv1.ReplicaSet
	DeploymentsIn(namespace string) []*appsv1.Deployment
}

// ReplacementPolicy says whether a pod must have stopped before another takes its place.
type ReplacementPolicy struct {
	AtMostOne bool
	// Why names the owner and its setting.
	Why string
	// Missing is an owner that was not found, and that may require it. A table can lag.
	Missing cache.Object
}

// ReplacementPolicyOf returns the policy of a pod's owners.
func ReplacementPolicyOf(owners Owners, pod *v1.Pod) ReplacementPolicy {
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case owner != nil && owner.Kind == "StatefulSet", owner == nil && pod.Labels[appsv1.StatefulSetPodNameLabel] == pod.Name:
		// Whether the set still exists does not matter, as a new one of its name would make the same pod.
		return ReplacementPolicy{AtMostOne: true, Why: "a StatefulSet runs at most one pod named " + pod.Name}
	case owner == nil, len(validation.IsDNS1123Subdomain(owner.Name)) > 0:
		// The store cannot be asked for a name that no owner can have.
	case owner.Kind == "Job":
		job := owners.Job(cache.Key{Namespace: pod.Namespace, Name: owner.Name})
		if job == nil || job.UID != owner.UID {
			return ReplacementPolicy{Missing: &batchv1.Job{ObjectMeta: identity(pod.Namespace, owner)}}
		}
		if WaitsForEnd(job) {
			return ReplacementPolicy{AtMostOne: true, Why: "Job " + job.Name + " has the podReplacementPolicy Failed"}
		}
	case owner.Kind == "ReplicaSet":
		set := owners.ReplicaSet(cache.Key{Namespace: pod.Namespace, Name: owner.Name})
		if set != nil && set.UID == owner.UID {
			return policyOfReplicaSet(owners, set)
		}
		return policyOfOwnerless(owners, pod, &appsv1.ReplicaSet{ObjectMeta: identity(pod.Namespace, owner)})
	}
	return ReplacementPolicy{}
}

func policyOfReplicaSet(owners Owners, set *appsv1.ReplicaSet) ReplacementPolicy {
	owner := metav1.GetControllerOfNoCopy(set)
	if owner == nil || owner.Kind != "Deployment" || len(validation.IsDNS1123Subdomain(owner.Name)) > 0 {
		return ReplacementPolicy{}
	}
	deployments := owners.DeploymentsIn(set.Namespace)
	if i := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.UID == owner.UID }); i >= 0 {
		return policyOfDeployment(deployments[i])
	}
	return policyOfOwnerless(owners, set, &appsv1.Deployment{ObjectMeta: identity(set.Namespace, owner)})
}

// policyOfOwnerless is for an object whose owner has gone. A Deployment that selects it makes its successor.
func policyOfOwnerless(owners Owners, stray metav1.Object, missing cache.Object) ReplacementPolicy {
	for _, d := range owners.DeploymentsIn(stray.GetNamespace()) {
		if Recreates(d) && Selector(d.Spec.Selector).Matches(labels.Set(stray.GetLabels())) {
			return policyOfDeployment(d)
		}
	}
	return ReplacementPolicy{Missing: missing}
}

func policyOfDeployment(d *appsv1.Deployment) ReplacementPolicy {
	if !Recreates(d) {
		return ReplacementPolicy{}
	}
	return ReplacementPolicy{AtMostOne: true, Why: "Deployment " + d.Name + " has the strategy Recreate"}
}

func identity(namespace string, owner *metav1.OwnerReference) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: owner.Name, UID: owner.UID}
}

// Recreates reports whether a Deployment starts no pod while the one that it replaces may still run.
func Recreates(d *appsv1.Deployment) bool {
	return d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// WaitsForEnd reports whether a Job's deleted pod keeps its place, and is judged, only when it has stopped.
func WaitsForEnd(job *batchv1.Job) bool { return *job.Spec.PodReplacementPolicy == batchv1.Failed }

// OwnersIn finds them in the controllers' state.
func OwnersIn(state *cache.State) Owners { return cachedOwners{state} }

type cachedOwners struct{ state *cache.State }

func (c cachedOwners) Job(key cache.Key) *batchv1.Job { return c.state.Jobs.Get(key) }

func (c cachedOwners) ReplicaSet(key cache.Key) *appsv1.ReplicaSet {
	return c.state.ReplicaSets.Get(key)
}

func (c cachedOwners) DeploymentsIn(namespace string) []*appsv1.Deployment {
	return c.state.Deployments.InNamespace(namespace)
}
