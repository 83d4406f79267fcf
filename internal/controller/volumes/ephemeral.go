package volumes

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// ephemeral has a pod as its key.
type ephemeral struct{ state *cache.State }

// ForEphemeralVolumes makes the claims of pods' ephemeral volumes. The garbage collector deletes them with their pods.
func ForEphemeralVolumes(state *cache.State) reconcile.Controller { return ephemeral{state} }

func hasEphemeralVolume(pod *v1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool { return volume.Ephemeral != nil })
}

func (e ephemeral) Watch(enqueue func(cache.Key)) {
	e.state.Pods.Subscribe(func(_, now *v1.Pod) {
		if hasEphemeralVolume(now) {
			enqueue(cache.KeyOf(now))
		}
	})
	e.state.PersistentVolumeClaims.Subscribe(func(old, now *v1.PersistentVolumeClaim) {
		if now != nil {
			return
		}
		for _, pod := range e.state.PodsUsing(cache.KeyOf(old)) {
			enqueue(cache.KeyOf(pod))
		}
	})
}

func (e ephemeral) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	pod := e.state.Pods.Get(key)
	if !hasEphemeralVolume(pod) || !workload.Active(pod) {
		return reconcile.Plan{}
	}
	var creates []reconcile.Write
	for i := range pod.Spec.Volumes {
		volume := &pod.Spec.Volumes[i]
		name, _ := podspec.ClaimName(pod, volume)
		if volume.Ephemeral != nil && e.state.PersistentVolumeClaims.Get(cache.Key{Namespace: pod.Namespace, Name: name}) == nil {
			claim := ephemeralClaim(pod, name, volume.Ephemeral.VolumeClaimTemplate)
			creates = append(creates, reconcile.Write{Verb: reconcile.Create, Object: claim, Event: &reconcile.Event{About: pod, FailureReason: "FailedBinding"}})
		}
	}
	return reconcile.Do(creates...)
}

func ephemeralClaim(pod *v1.Pod, name string, template *v1.PersistentVolumeClaimTemplate) *v1.PersistentVolumeClaim {
	// A day of every pod's scratch files would fill the disk.
	annotations := map[string]string{localpath.TrashAnnotation: "false"}
	maps.Copy(annotations, template.Annotations)
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       pod.Namespace,
			Name:            name,
			Labels:          template.Labels,
			Annotations:     annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, v1.SchemeGroupVersion.WithKind("Pod"))},
		},
		Spec: template.Spec,
	}
}
