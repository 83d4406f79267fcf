package scheduler

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/localpath"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/volumes"
)

func (q *queue) claimChanged(old, now *v1.PersistentVolumeClaim) {
	key := cache.KeyOf(cache.Either(old, now))
	q.claims[key] = now
	if now == nil {
		delete(q.claims, key)
	}
	q.reviewUsers(key)
}

func (q *queue) volumeChanged(old, now *v1.PersistentVolume) {
	holder, wasAssumed := q.assumedVolumes[cache.Either(old, now).Name]
	q.setVolume(old, now)
	if wasAssumed {
		q.reviewUsers(holder)
	}
	for _, volume := range []*v1.PersistentVolume{old, now} {
		if volume != nil {
			q.reviewUsers(claimRefOf(volume))
		}
	}
	if now != nil && now.Spec.ClaimRef == nil {
		q.allDue = true
	}
}

func (q *queue) classChanged(old, now *storagev1.StorageClass) {
	name := cache.Either(old, now).Name
	q.classes[name] = now
	if now == nil {
		delete(q.classes, name)
	}
	for key := range q.unboundUsers {
		q.reviewUsers(key)
	}
}

// reviewUsers has the pods that name a claim tried again, or if they are assumed on a node, their binding go on.
func (q *queue) reviewUsers(claim cache.Key) {
	for e := range q.unboundUsers[claim] {
		if e.node == "" {
			q.due[e] = true
		} else {
			q.resumeBinding(cache.KeyOf(e.pod))
		}
	}
}

// assumeVolumes comes before a pod is counted on the node that was chosen for it.
func (q *queue) assumeVolumes(f podInfo, node string) {
	needs, _ := q.claimNeedsOf(f)
	choices, _ := chooseVolumes(needs, q.nodeInfos[node])
	for _, choice := range choices {
		if choice.volume != nil {
			q.assumedVolumes[choice.volume.Name] = cache.KeyOf(choice.claim)
		}
	}
}

// volumeBinding is what lies between a pod's assumption and its bind, which comes only when all its claims are bound.
type volumeBinding struct {
	writes []reconcile.Write
	// bound lets the pod follow. impossible means that its node will not do after all.
	bound, impossible bool
	// external is a claim that waits for another provisioner than Berth's, which may never come.
	external string
}

func (q *queue) volumeBindingOf(uid types.UID) volumeBinding {
	e := q.entries[uid]
	if e == nil || e.node == "" {
		return volumeBinding{}
	}
	s := q.nodeInfos[e.node]
	needs, why := q.claimNeedsOf(e.podInfo)
	if why != "" || s.node == nil {
		return volumeBinding{impossible: true}
	}
	choices, against := chooseVolumes(needs, s)
	if against != (cause{}) {
		return volumeBinding{impossible: true}
	}
	binding := volumeBinding{bound: !slices.ContainsFunc(needs, func(need claimNeed) bool { return need.claim.Status.Phase != v1.ClaimBound })}
	for _, need := range needs {
		if need.selected && need.class.Provisioner != localpath.Provisioner {
			binding.external = need.claim.Name
		}
	}
	for _, choice := range choices {
		write := reconcile.Write{Verb: reconcile.Update, Event: &reconcile.Event{About: e.pod, FailureReason: "FailedScheduling"}}
		if choice.volume != nil {
			q.assumedVolumes[choice.volume.Name] = cache.KeyOf(choice.claim)
			write.Object = volumes.Reserve(choice.volume, choice.claim)
		} else {
			selected := choice.claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&selected.ObjectMeta, localpath.SelectedNodeAnnotation, e.node)
			write.Object = selected
		}
		binding.writes = append(binding.writes, write)
	}
	return binding
}
