package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/statefulsets"
)

var (
	errOrder     = errors.New("a pod was made or replaced out of order")
	errPartition = errors.New("the partition was not kept")
	errDataLost  = errors.New("a claim was deleted against the retention policy")
	errNoClaim   = errors.New("a pod was made before its claim")
)

// statefulRollouts is a StatefulSet that its user keeps editing. Only steady histories are held to its order and its bound.
type statefulRollouts struct {
	*world
	// scaledAway are the claims whose ordinal has at some time been beyond the replicas.
	scaledAway map[string]bool
	// collected is set once a claim has been deleted, which a lagging table may still show.
	collected bool
}

func beginStatefulRollouts(w *world) scenario {
	set := &appsv1.StatefulSet{ObjectMeta: webMeta(), Spec: appsv1.StatefulSetSpec{
		Replicas: new(1 + w.random.Int32N(5)), Selector: webSelector(), RevisionHistoryLimit: new(w.random.Int32N(3)),
		MinReadySeconds:     w.random.Int32N(4) / 3,
		PodManagementPolicy: pick(w, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement),
		Ordinals:            &appsv1.StatefulSetOrdinals{Start: pick[int32](w, 0, 0, 8)},
		Template:            webTemplate(pick(w, "v0", "v0", brokenImage)),
		UpdateStrategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{
			Partition: new(pick[int32](w, 0, 0, 1, 2)), MaxUnavailable: new(intstr.FromInt32(pick[int32](w, 1, 1, 2))),
		}},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenScaled:  pick[appsv1.PersistentVolumeClaimRetentionPolicyType](w, "Retain", "Delete"),
			WhenDeleted: pick[appsv1.PersistentVolumeClaimRetentionPolicyType](w, "Retain", "Delete"),
		},
		VolumeClaimTemplates: []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
			AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}},
		}}},
	}}
	w.act(reconcile.Create, set)
	return &statefulRollouts{world: w, scaledAway: map[string]bool{}}
}

func (w *world) statefulSet() *appsv1.StatefulSet {
	return w.store.objects["StatefulSet"]["web"].(*appsv1.StatefulSet)
}

// wantedPods has nil for a pod that is missing.
func (s *statefulRollouts) wantedPods() (pods []*v1.Pod) {
	for i := range *s.statefulSet().Spec.Replicas {
		pod, _ := s.store.objects["Pod"][s.podName(i)].(*v1.Pod)
		pods = append(pods, pod)
	}
	return pods
}

func (s *statefulRollouts) podName(index int32) string {
	return fmt.Sprint("web-", s.statefulSet().Spec.Ordinals.Start+index)
}

func (*statefulRollouts) kinds() []string {
	return []string{"StatefulSet", "ControllerRevision", "PersistentVolumeClaim", "Pod"}
}

func (*statefulRollouts) controllers(state *cache.State, _ func() string) []reconcile.Controller {
	return []reconcile.Controller{statefulsets.New(state)}
}

func (s *statefulRollouts) userActs() {
	set := s.statefulSet().DeepCopy()
	if s.steady || s.chance(0.5) {
		set.Spec.Template.Spec.Containers[0].Image = pick(s.world, "v0", "v1", "v2", brokenImage, brokenImage)
	} else {
		replicas := s.random.Int32N(6)
		for i := replicas; i < *set.Spec.Replicas; i++ {
			s.scaledAway["data-"+s.podName(i)] = true
		}
		set.Spec.Replicas = &replicas
	}
	s.act(reconcile.Update, set)
}

// moves include the garbage collector's.
func (s *statefulRollouts) moves() []func() {
	moves := s.nodeMoves()
	for _, claim := range list[*v1.PersistentVolumeClaim](s.store, "PersistentVolumeClaim") {
		for _, owner := range claim.OwnerReferences {
			if stored := s.store.objects[owner.Kind][owner.Name]; stored == nil || stored.GetUID() != owner.UID {
				moves = append(moves, func() { s.collect(claim) })
			}
		}
	}
	return moves
}

func (s *statefulRollouts) collect(claim *v1.PersistentVolumeClaim) {
	if s.statefulSet().Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled != "Delete" || !s.scaledAway[claim.Name] {
		s.report(fmt.Errorf("%w: %s", errDataLost, claim.Name))
	}
	s.collected = true
	s.act(reconcile.Delete, claim)
}

func (s *statefulRollouts) lose() { s.losePod() }

func (s *statefulRollouts) afterWrite(write reconcile.Write, before cache.Object) {
	pod, isPod := write.Object.(*v1.Pod)
	if !isPod {
		return
	}
	if write.Verb == reconcile.Create && !s.collected && s.store.objects["PersistentVolumeClaim"]["data-"+pod.Name] == nil {
		s.report(fmt.Errorf("%w: %s", errNoClaim, pod.Name))
	}
	if !s.steady {
		return
	}
	spec := s.statefulSet().Spec
	rolling := spec.UpdateStrategy.RollingUpdate
	unavailable := func(pod *v1.Pod) bool { return !s.readyFor(pod, spec.MinReadySeconds) }
	pods := s.wantedPods()
	index := 0
	for s.podName(int32(index)) != pod.Name {
		index++
	}
	switch {
	case write.Verb == reconcile.Create:
		s.counts.checkedCreates++
		if spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement && slices.ContainsFunc(pods[:index], unavailable) {
			s.report(fmt.Errorf("%w: %s", errOrder, pod.Name))
		}
	case write.Verb == reconcile.Delete && !unavailable(before.(*v1.Pod)):
		s.counts.checkedDeletes++
		if away := len(slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !unavailable(pod) })); away > rolling.MaxUnavailable.IntValue() {
			s.report(fmt.Errorf("%w: %d are away", errUnavailable, away))
		}
		if index < int(*rolling.Partition) {
			s.report(fmt.Errorf("%w: %s was deleted", errPartition, pod.Name))
		}
		sameImage := func(other *v1.Pod) bool {
			return !unavailable(other) && other.Spec.Containers[0].Image == pod.Spec.Containers[0].Image
		}
		if rolling.MaxUnavailable.IntValue() == 1 && slices.ContainsFunc(pods[index+1:], sameImage) {
			s.report(fmt.Errorf("%w: %s went before a higher pod", errOrder, pod.Name))
		}
	}
}

func (*statefulRollouts) atRest() {}

func (s *statefulRollouts) mend() {
	set := s.statefulSet().DeepCopy()
	mendImage(&set.Spec.Template)
	set.Spec.UpdateStrategy.RollingUpdate.Partition = new(int32(0))
	s.act(reconcile.Update, set)
}

func (s *statefulRollouts) horizon() time.Time { return s.now.Add(2 * time.Minute) }

func (s *statefulRollouts) converged() error {
	set := s.statefulSet()
	for i, pod := range s.wantedPods() {
		claim := s.store.objects["PersistentVolumeClaim"]["data-"+s.podName(int32(i))]
		if !s.readyFor(pod, 0) || pod.Spec.Containers[0].Image != set.Spec.Template.Spec.Containers[0].Image || claim == nil {
			return fmt.Errorf("%w: pod %s or its claim is not as it should be", errNoConvergence, s.podName(int32(i)))
		}
		owners := claim.GetOwnerReferences()
		if owned := len(owners) == 1 && owners[0].UID == set.UID; owned != (set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == "Delete") || len(owners) > 0 && !owned {
			return fmt.Errorf("%w: claim %s has the owners %v", errNoConvergence, claim.GetName(), owners)
		}
	}
	status := set.Status
	wanted := *set.Spec.Replicas
	revisions := len(s.store.objects["ControllerRevision"])
	if len(s.pods()) != int(wanted) || revisions > 1+int(*set.Spec.RevisionHistoryLimit) || status.ObservedGeneration != set.Generation || len(status.Conditions) > 0 ||
		status.CurrentRevision != status.UpdateRevision || status.CurrentReplicas != wanted || status.AvailableReplicas != wanted {
		return fmt.Errorf("%w: %d pods of %d, %d revisions, status %+v", errNoConvergence, len(s.pods()), wanted, revisions, status)
	}
	return nil
}
