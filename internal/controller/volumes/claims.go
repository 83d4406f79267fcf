package volumes

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// claims has a claim as its key.
type claims struct {
	state *cache.State
	waits waits
}

// ForClaims binds claims, has them grow, and holds back their deletion while a pod has them.
func ForClaims(state *cache.State) reconcile.Controller { return &claims{state: state} }

func (c *claims) Watch(enqueue func(cache.Key)) {
	enqueueAll := func(claims []*v1.PersistentVolumeClaim) {
		for _, claim := range claims {
			enqueue(cache.KeyOf(claim))
		}
	}
	c.state.PersistentVolumeClaims.Subscribe(func(old, now *v1.PersistentVolumeClaim) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	c.state.StorageClasses.Subscribe(func(_, _ *storagev1.StorageClass) { enqueueAll(c.state.ClaimsOf("")) })
	c.state.PersistentVolumes.Subscribe(func(old, now *v1.PersistentVolume) {
		enqueueAll(c.state.ClaimsOf(cache.Either(old, now).Name))
		for _, volume := range []*v1.PersistentVolume{old, now} {
			if volume != nil && volume.Spec.ClaimRef != nil {
				enqueue(claimKey(volume.Spec.ClaimRef))
			}
		}
		if now != nil && (now.Spec.ClaimRef == nil || now.Status.Phase == v1.VolumeReleased && !localpath.IsName(now.Name)) {
			enqueueAll(c.state.ClaimsOf(""))
		}
	})
	c.state.Nodes.Subscribe(func(old, now *v1.Node) {
		if now != nil && (old == nil || !maps.Equal(old.Labels, now.Labels)) {
			enqueueAll(c.state.ClaimsOf(""))
		}
	})
	c.state.Pods.Subscribe(func(old, now *v1.Pod) {
		pod := cache.Either(old, now)
		for _, name := range podspec.ClaimNames(pod) {
			enqueue(cache.Key{Namespace: pod.Namespace, Name: name})
		}
	})
}

func claimKey(ref *v1.ObjectReference) cache.Key {
	return cache.Key{Namespace: ref.Namespace, Name: ref.Name}
}

func (c *claims) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	claim := c.state.PersistentVolumeClaims.Get(key)
	var next step
	switch {
	case claim == nil:
	case claim.DeletionTimestamp != nil:
		next = c.release(claim)
	case !slices.Contains(claim.Finalizers, storage.ClaimProtection):
		next = write(withFinalizer(claim, storage.ClaimProtection))
	case claim.Spec.VolumeName == "":
		next = c.findVolume(claim)
	default:
		next = c.followVolume(claim)
	}
	return c.waits.plan(key, claim, next, now, failure)
}
