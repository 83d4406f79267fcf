package deployments

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// Kubernetes' annotations, which kubectl reads.
const (
	RevisionAnnotation    = "deployment.kubernetes.io/revision"
	replicasAnnotation    = "deployment.kubernetes.io/desired-replicas"
	maxReplicasAnnotation = "deployment.kubernetes.io/max-replicas"
	causeAnnotation       = "kubernetes.io/change-cause"
)

// completedAnnotation marks a ReplicaSet that has once had all of its Deployment's replicas available.
const completedAnnotation = "io.berth.completed"

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

func number(object metav1.Object, annotation string) int {
	value, _ := strconv.Atoi(object.GetAnnotations()[annotation])
	return value
}

// templateOf is a ReplicaSet's template as its Deployment had it. It shares all but the labels.
func templateOf(template v1.PodTemplateSpec) v1.PodTemplateSpec {
	template.Labels = maps.Clone(template.Labels)
	delete(template.Labels, hashLabel)
	return template
}

// byRevision puts the ReplicaSet with the Deployment's template last, and returns it if there is one.
func byRevision(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) (current *appsv1.ReplicaSet) {
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(cmp.Compare(number(a, RevisionAnnotation), number(b, RevisionAnnotation)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for i, set := range slices.Backward(sets) {
		if set.DeletionTimestamp == nil && equality.Semantic.DeepEqual(templateOf(set.Spec.Template), templateOf(d.Spec.Template)) {
			copy(sets[i:], sets[i+1:])
			sets[len(sets)-1] = set
			return set
		}
	}
	return nil
}

// old are the ReplicaSets of other templates.
func (r rollout) old() []*appsv1.ReplicaSet {
	if r.current == nil {
		return r.sets
	}
	return r.sets[:len(r.sets)-1]
}

// asCurrent gives a ReplicaSet the newest revision, and what it takes from the Deployment.
func (r rollout) asCurrent(set *appsv1.ReplicaSet) *appsv1.ReplicaSet {
	set = &appsv1.ReplicaSet{ObjectMeta: *set.ObjectMeta.DeepCopy(), Spec: set.Spec, Status: set.Status}
	revision := max(number(set, RevisionAnnotation), 1)
	for _, old := range r.old() {
		revision = max(revision, number(old, RevisionAnnotation)+1)
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, RevisionAnnotation, strconv.Itoa(revision))
	own := []string{RevisionAnnotation, replicasAnnotation, maxReplicasAnnotation, completedAnnotation, seenAnnotation, workload.KeepAnnotation, v1.LastAppliedConfigAnnotation}
	for key, value := range r.Annotations {
		if !slices.Contains(own, key) {
			set.Annotations[key] = value
		}
	}
	set.Spec.MinReadySeconds = r.Spec.MinReadySeconds
	return set
}

// newSet has no replicas yet. Its name follows from the template, and passes over names that are taken.
func (c controller) newSet(r rollout) *appsv1.ReplicaSet {
	template := templateOf(*r.Spec.Template.DeepCopy())
	// A template that came from the API can be encoded.
	encoded, _ := json.Marshal(template)
	name := ""
	hash := ""
	for collisions := 0; name == "" || c.state.ReplicaSets.Get(cache.Key{Namespace: r.Namespace, Name: name}) != nil; collisions++ {
		sum := fnv.New32a()
		_, _ = fmt.Fprint(sum, string(encoded), collisions)
		hash = rand.SafeEncodeString(fmt.Sprint(sum.Sum32()))
		name = r.Name[:min(len(r.Name), 252-len(hash))] + "-" + hash
	}
	selector := metav1.CloneSelectorAndAddLabel(r.Spec.Selector, hashLabel, hash)
	metav1.SetMetaDataLabel(&template.ObjectMeta, hashLabel, hash)
	return r.asCurrent(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       r.Namespace,
			Name:            name,
			Labels:          template.Labels,
			OwnerReferences: []metav1.OwnerReference{r.owner.Reference()},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: selector, Template: template},
	})
}

// cleanUp marks the revision of a complete rollout, and deletes the oldest beyond the history limit.
func (r rollout) cleanUp() (writes []reconcile.Write) {
	if r.current.Annotations[completedAnnotation] == "" && *r.Spec.Replicas > 0 {
		marked := r.current.DeepCopy()
		marked.Annotations[completedAnnotation] = "true"
		writes = append(writes, reconcile.Write{Verb: reconcile.Update, Object: marked})
	}
	old := slices.DeleteFunc(slices.Clone(r.old()), func(set *appsv1.ReplicaSet) bool { return set.DeletionTimestamp != nil })
	for _, set := range old[:max(len(old)-int(*r.Spec.RevisionHistoryLimit), 0)] {
		// Recreate learns from the ReplicaSet that its pods are still stopping.
		if m := stateOf(set); m.size+m.pods+m.terminating == 0 {
			writes = append(writes, reconcile.Write{Verb: reconcile.Delete, Object: set, Deletion: reconcile.Deletion{IfUnchanged: true}})
		}
	}
	return writes
}
