package statefulsets

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// claims makes a set's claims, and gives them the owners with which the garbage collector carries out the retention policy.
type claims struct {
	state *cache.State
	owner workload.Owner
	set   *appsv1.StatefulSet
}

// watchClaims finds a claim's set by its name, TEMPLATE-SET-ORDINAL, in which either of the first two may have dashes.
func watchClaims(state *cache.State, enqueue func(cache.Key)) {
	state.PersistentVolumeClaims.Subscribe(func(old, now *v1.PersistentVolumeClaim) {
		claim := cache.Either(old, now)
		for name, _, more := splitOrdinal(claim.Name); more; {
			_, name, more = strings.Cut(name, "-")
			if key := (cache.Key{Namespace: claim.Namespace, Name: name}); state.StatefulSets.Get(key) != nil {
				enqueue(key)
			}
		}
	})
}

func (c claims) keyOf(template *v1.PersistentVolumeClaim, pod string) cache.Key {
	return cache.Key{Namespace: c.set.Namespace, Name: claimName(template.Name, pod)}
}

func (c claims) deletesWithSet() bool {
	return c.set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

func (c claims) deletesWhenScaled() bool {
	return c.set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// bytesPerPod is about what one pod's claims take in the store.
func (c claims) bytesPerPod() (bytes int) {
	const metadata = 1 << 10
	for i := range c.set.Spec.VolumeClaimTemplates {
		bytes += metadata + c.set.Spec.VolumeClaimTemplates[i].Size()
	}
	return bytes
}

// provide returns the creates of the claims that a pod lacks, or why a new pod must wait.
func (c claims) provide(pod string) (creates []reconcile.Write, hold workload.Hold) {
	seen := sets.New[string]()
	for i := range c.set.Spec.VolumeClaimTemplates {
		template := &c.set.Spec.VolumeClaimTemplates[i]
		key := c.keyOf(template, pod)
		switch claim := c.state.PersistentVolumeClaims.Get(key); {
		case seen.Has(key.Name):
		case claim == nil:
			creates = append(creates, c.create(template, key))
		case claim.DeletionTimestamp != nil || c.goesWithPod(claim, pod):
			return nil, workload.Hold{Reason: "ClaimTerminating", Message: fmt.Sprintf("pod %s waits until its claim %s, which is being deleted, has gone", pod, key.Name)}
		}
		seen.Insert(key.Name)
	}
	return creates, workload.Hold{}
}

// goesWithPod reports whether a claim was given up in a scale-down.
func (c claims) goesWithPod(claim *v1.PersistentVolumeClaim, pod string) bool {
	return c.deletesWhenScaled() && slices.ContainsFunc(claim.OwnerReferences, func(reference metav1.OwnerReference) bool { return isPod(reference, pod) })
}

func isPod(reference metav1.OwnerReference, name string) bool {
	return reference.APIVersion == "v1" && reference.Kind == "Pod" && reference.Name == name
}

func (c claims) create(template *v1.PersistentVolumeClaim, key cache.Key) reconcile.Write {
	claim := &v1.PersistentVolumeClaim{Spec: *template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace:   key.Namespace,
		Name:        key.Name,
		Labels:      labels.Merge(template.Labels, c.set.Spec.Selector.MatchLabels),
		Annotations: maps.Clone(template.Annotations),
		Finalizers:  slices.Clone(template.Finalizers),
	}}
	if c.deletesWithSet() {
		claim.OwnerReferences = []metav1.OwnerReference{c.owner.Reference()}
	}
	return reconcile.Write{Verb: reconcile.Create, Object: claim, Event: &reconcile.Event{
		About:         c.set,
		Reason:        "SuccessfulCreate",
		Message:       "created claim " + claim.Name,
		FailureReason: "FailedCreate",
	}}
}

// ownership returns the writes that bring the claims' owners in line with the policy.
func (c claims) ownership(g goal, replicas []replica) (writes []reconcile.Write) {
	seen := sets.New[string]()
	for _, r := range replicas {
		var wanted []metav1.OwnerReference
		if c.deletesWhenScaled() && !g.wants(r.ordinal) {
			wanted = append(wanted, workload.Owner{Object: r.Pod, Resource: c.state.Pods.Resource()}.Reference())
		} else if c.deletesWithSet() {
			wanted = append(wanted, c.owner.Reference())
		}
		for i := range c.set.Spec.VolumeClaimTemplates {
			if claim := c.state.PersistentVolumeClaims.Get(c.keyOf(&c.set.Spec.VolumeClaimTemplates[i], r.Name)); claim != nil && !seen.Has(claim.Name) {
				seen.Insert(claim.Name)
				writes = append(writes, c.setOwners(claim, r.Name, wanted)...)
			}
		}
	}
	if c.deletesWithSet() {
		return writes
	}
	// A change to Retain also saves the claims that an earlier scale-down has left.
	for _, claim := range c.state.PersistentVolumeClaims.OwnedBy(c.set.UID) {
		if !seen.Has(claim.Name) && c.isFromTemplate(claim) {
			writes = append(writes, c.setOwners(claim, "", nil)...)
		}
	}
	return writes
}

func (c claims) isFromTemplate(claim *v1.PersistentVolumeClaim) bool {
	prefix, _, _ := splitOrdinal(claim.Name)
	return slices.ContainsFunc(c.set.Spec.VolumeClaimTemplates, func(template v1.PersistentVolumeClaim) bool {
		return c.keyOf(&template, c.set.Name) == cache.Key{Namespace: claim.Namespace, Name: prefix}
	})
}

// setOwners replaces the references to the set and to the pod. A claim that something else controls gets none.
func (c claims) setOwners(claim *v1.PersistentVolumeClaim, pod string, wanted []metav1.OwnerReference) []reconcile.Write {
	isOurs := func(reference metav1.OwnerReference) bool { return reference.UID == c.set.UID || isPod(reference, pod) }
	if controller := metav1.GetControllerOfNoCopy(claim); controller != nil && !isOurs(*controller) {
		wanted = nil
	}
	ours := slices.DeleteFunc(slices.Clone(claim.OwnerReferences), func(reference metav1.OwnerReference) bool { return !isOurs(reference) })
	if claim.DeletionTimestamp != nil || equality.Semantic.DeepEqual(ours, wanted) {
		return nil
	}
	changed := claim.DeepCopy()
	changed.OwnerReferences = append(slices.DeleteFunc(changed.OwnerReferences, isOurs), wanted...)
	return []reconcile.Write{{Verb: reconcile.SetOwnership, Object: changed, Event: &reconcile.Event{About: c.set, FailureReason: "FailedUpdate"}}}
}
