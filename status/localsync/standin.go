package localsync

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/api/podspec"
	"berth/status"
)

// syncStandIns gives each static pod that a Service selects, or that has a claim, a pod in the store.
func (s *Syncer) syncStandIns(standIns map[types.UID]*v1.Pod, isDue func(types.UID) bool) {
	state := s.desiredState.Load()
	if state == nil {
		return
	}
	for _, static := range state.Pods {
		stored := standIns[static.UID]
		delete(standIns, static.UID)
		if !desired.Static(static.Pod) || !isDue(static.UID) {
			continue
		}
		if len(podspec.ClaimNames(static.Pod)) > 0 || len(s.objects.State.ServicesOf(static.Pod)) > 0 {
			s.put(standInFor(static.Pod), stored)
		} else if stored != nil {
			s.objects.Drop(stored)
		}
	}
	// One that is stopping, kept or waits for its edited version goes on in its Services.
	for uid, stored := range standIns {
		if _, held := state.Holds(desired.SourceOf(stored), uid); !held && s.status.Entry(uid).Pod == nil {
			s.objects.Drop(stored)
		} else if isDue(uid) {
			s.put(stored.DeepCopy(), stored)
		}
	}
}

// put takes the stored stand-in, or nil.
func (s *Syncer) put(standIn, stored *v1.Pod) {
	if stored != nil {
		standIn.Status = *stored.Status.DeepCopy()
	}
	local := s.status.Entry(standIn.UID)
	if local.Stage != status.Tentative {
		now := s.onceListening(standIn, local).Status
		standIn.Status = v1.PodStatus{Phase: now.Phase, PodIP: now.PodIP, PodIPs: now.PodIPs, Conditions: slices.DeleteFunc(slices.Clone(now.Conditions), isNotReadiness)}
		for i := range standIn.Status.Conditions {
			standIn.Status.Conditions[i].LastTransitionTime = metav1.Time{}
		}
	}
	if local.Pod != nil && local.Pod.DeletionTimestamp != nil {
		standIn.Status.Conditions = nil
	}
	s.report(standIn, s.objects.Put(standIn))
}

func isNotReadiness(condition v1.PodCondition) bool { return condition.Type != v1.PodReady }

// standInFor has what the controllers of endpoints and claims read. Its owner keeps workloads from adopting it.
func standInFor(static *v1.Pod) *v1.Pod {
	node := static.Spec.NodeName
	standIn := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       static.Namespace,
			Name:            localplane.StandInName(static),
			UID:             static.UID,
			Labels:          static.Labels,
			Annotations:     map[string]string{v1.MirrorPodAnnotationKey: string(static.UID), desired.SourceAnnotation: desired.SourceOf(static)},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node, UID: localplane.NodeUID, Controller: new(true)}},
		},
		Spec:   v1.PodSpec{NodeName: node, Hostname: static.Spec.Hostname, Subdomain: static.Spec.Subdomain, HostNetwork: static.Spec.HostNetwork},
		Status: v1.PodStatus{Phase: v1.PodPending},
	}
	for container := range podspec.Containers(&static.Spec) {
		standIn.Spec.Containers = append(standIn.Spec.Containers, v1.Container{Name: container.Name, Ports: container.Ports})
	}
	for _, volume := range static.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			standIn.Spec.Volumes = append(standIn.Spec.Volumes, volume)
		}
	}
	return standIn
}
