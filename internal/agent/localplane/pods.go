package localplane

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/controller/cache"
)

// publishedPod spares a pod that has not changed its conversion.
type publishedPod struct {
	version string
	pod     desired.Pod
	config  *desired.Config
}

// StandInName adds a part of the UID, as an edited static pod and its predecessor have one name.
func StandInName(static *v1.Pod) string {
	return static.Name + "." + string(static.UID)[:min(len(static.UID), 8)]
}

// ShownName is the one that the node has for a stored pod.
func ShownName(pod *v1.Pod) string {
	if IsStandIn(pod) {
		return pod.Name[:max(strings.LastIndex(pod.Name, "."), 0)]
	}
	return pod.Name
}

// localState needs both locks.
func (c *controlPlane) localState() *desired.LocalState {
	state := &desired.LocalState{Configs: map[types.UID]*desired.Config{}, Claims: desired.LocalClaims{}}
	for _, claim := range c.store.State.PersistentVolumeClaims.All() {
		state.Claims[cache.KeyOf(claim)] = c.localClaim(claim)
	}
	pods := slices.DeleteFunc(c.store.State.Pods.All(), IsStandIn)
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	before := c.pods
	c.pods = make(map[types.UID]publishedPod, len(pods))
	for _, stored := range pods {
		published := before[stored.UID]
		// The pod's worker keeps the copies that it has, so an equal one would only take memory.
		if published.version != stored.ResourceVersion {
			published.version = stored.ResourceVersion
			if pod := desired.FromStored(stored, desired.SourceLocal); pod.Revision() != published.pod.Revision() {
				published.pod = pod
			}
		}
		if config := c.configOf(stored).WithClaims(stored, c.claimsOf(stored, state.Claims)); config.Revision() != published.config.Revision() {
			published.config = config
		}
		c.pods[stored.UID] = published
		state.Pods = append(state.Pods, published.pod)
		state.Configs[stored.UID] = published.config
	}
	return state
}

func (c *controlPlane) localClaim(claim *v1.PersistentVolumeClaim) desired.LocalClaim {
	volume := c.store.State.PersistentVolumes.Get(cache.Key{Name: claim.Spec.VolumeName})
	if claim.Status.Phase != v1.ClaimBound || volume == nil || volume.Spec.ClaimRef == nil || claim.DeletionTimestamp != nil {
		return desired.LocalClaim{Pending: true, Problem: c.events.problemOf(claim)}
	}
	if !podspec.VolumeReaches(volume, &c.Node) {
		return desired.LocalClaim{Pending: true, Problem: "the nodeAffinity of its PersistentVolume " + volume.Name + " names another node"}
	}
	return desired.LocalClaim{Claim: &desired.Claim{Labels: claim.Labels, AccessModes: claim.Spec.AccessModes, Volume: volume}}
}

// claimsOf has a pod wait for the claims of its ephemeral volumes, which are made after it.
func (c *controlPlane) claimsOf(pod *v1.Pod, all desired.LocalClaims) desired.LocalClaims {
	own := desired.LocalClaims{}
	for i := range pod.Spec.Volumes {
		name, isClaim := podspec.ClaimName(pod, &pod.Spec.Volumes[i])
		if !isClaim {
			continue
		}
		key := cache.Key{Namespace: pod.Namespace, Name: name}
		own[key] = all[key]
		claim := c.store.State.PersistentVolumeClaims.Get(key)
		if pod.Spec.Volumes[i].Ephemeral != nil && (claim == nil || podspec.CheckEphemeralClaim(pod, claim) != nil) {
			own[key] = desired.LocalClaim{Pending: true}
		}
	}
	return own
}
