package scheduler

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"berth/internal/api/localpath"
	"berth/internal/api/podspec"
	"berth/internal/api/storage"
	"berth/internal/controller/cache"
	"berth/internal/controller/volumes"
)

// storageCache is the part of the cache about volumes.
type storageCache struct {
	claims  map[cache.Key]*v1.PersistentVolumeClaim
	classes map[string]*storagev1.StorageClass
	volumes map[string]volumeInfo
	// byClaimRef has the volumes under the name in their claimRef, and under the zero key those that have none.
	byClaimRef map[cache.Key]map[string]*v1.PersistentVolume
	// claimUsers counts the placed pods that name a claim.
	claimUsers map[cache.Key]map[*nodeInfo]int
	// assumedVolumes have been chosen for a claim, and do not show that yet.
	assumedVolumes map[string]cache.Key
}

func newStorageCache() storageCache {
	return storageCache{
		claims:         map[cache.Key]*v1.PersistentVolumeClaim{},
		classes:        map[string]*storagev1.StorageClass{},
		volumes:        map[string]volumeInfo{},
		byClaimRef:     map[cache.Key]map[string]*v1.PersistentVolume{},
		claimUsers:     map[cache.Key]map[*nodeInfo]int{},
		assumedVolumes: map[string]cache.Key{},
	}
}

// volumeInfo is a volume with its node affinity parsed, or nil.
type volumeInfo struct {
	*v1.PersistentVolume
	affinity *nodeaffinity.LazyErrorNodeSelector
}

func (v volumeInfo) reaches(s *nodeInfo) bool {
	if v.affinity == nil {
		return true
	}
	matches, err := v.affinity.Match(s.node)
	return matches && err == nil
}

func claimRefOf(volume *v1.PersistentVolume) cache.Key {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return cache.Key{Namespace: ref.Namespace, Name: ref.Name}
	}
	return cache.Key{}
}

func (l *storageCache) setVolume(old, now *v1.PersistentVolume) {
	name := cache.Either(old, now).Name
	if old != nil {
		removeFrom(l.byClaimRef, claimRefOf(old), name)
		delete(l.volumes, name)
	}
	if now == nil || now.Spec.ClaimRef != nil {
		delete(l.assumedVolumes, name)
	}
	if now == nil {
		return
	}
	info := volumeInfo{PersistentVolume: now}
	if affinity := now.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		info.affinity = nodeaffinity.NewLazyErrorNodeSelector(affinity.Required)
	}
	l.volumes[name] = info
	addTo(l.byClaimRef, claimRefOf(now), name, now)
}

func addTo[K, L comparable, V any](groups map[K]map[L]V, group K, key L, value V) {
	if groups[group] == nil {
		groups[group] = map[L]V{}
	}
	groups[group][key] = value
}

func removeFrom[K, L comparable, V any](groups map[K]map[L]V, group K, key L) {
	delete(groups[group], key)
	if len(groups[group]) == 0 {
		delete(groups, group)
	}
}

// claimNeed is what one claim asks of a pod's node.
type claimNeed struct {
	claim *v1.PersistentVolumeClaim
	// volume is the one that the claim is bound to, or that is reserved for it.
	volume volumeInfo
	// node is the only one possible, or "".
	node string
	// selected means that the claim names the node on which its volume is being made.
	selected bool
	// candidates are for a claim without a volume, the best first. class is nil unless it can make one instead.
	candidates []volumeInfo
	class      *storagev1.StorageClass
	// notProvisioned says why class is nil.
	notProvisioned string
}

// claimNeedsOf returns why no node will do, if none can.
func (l *clusterCache) claimNeedsOf(f podInfo) (needs []claimNeed, why string) {
	for _, key := range f.claims {
		claim := l.claims[key]
		switch {
		case claim == nil:
			return nil, fmt.Sprintf("claim %s does not exist", key.Name)
		case claim.DeletionTimestamp != nil:
			return nil, fmt.Sprintf("claim %s is being deleted", key.Name)
		case claim.Status.Phase == v1.ClaimLost:
			return nil, fmt.Sprintf("claim %s has lost its volume %s", key.Name, claim.Spec.VolumeName)
		}
		if err := podspec.CheckEphemeralClaim(f.pod, claim); err != nil {
			return nil, err.Error()
		}
		need, possible := l.needOf(claim)
		if !possible {
			return nil, fmt.Sprintf("claim %s is not bound; kubectl describe pvc %[1]s says why", key.Name)
		}
		needs = append(needs, need)
	}
	// The claims that have the fewest volumes to choose from choose first.
	slices.SortStableFunc(needs, func(a, b claimNeed) int { return len(a.candidates) - len(b.candidates) })
	return needs, ""
}

func (l *clusterCache) needOf(claim *v1.PersistentVolumeClaim) (need claimNeed, possible bool) {
	key := cache.KeyOf(claim)
	need = claimNeed{claim: claim}
	class := l.classes[storage.ClassOfClaim(claim)]
	if claim.Status.Phase == v1.ClaimBound {
		need.volume = l.volumes[claim.Spec.VolumeName]
		return need, need.volume.PersistentVolume != nil
	}
	for _, name := range slices.Sorted(maps.Keys(l.byClaimRef[key])) {
		if volumes.ReservedFor(l.volumes[name].PersistentVolume, claim) && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == name) {
			need.volume = l.volumes[name]
			return need, true
		}
	}
	if claim.Spec.VolumeName != "" || !volumes.WaitsForPod(class) {
		return need, false
	}
	if err := volumes.CheckProvisioning(class, claim); err != nil {
		need.notProvisioned = err.Error()
	} else {
		need.class = class
	}
	need.node, need.selected = claim.Annotations[localpath.SelectedNodeAnnotation]
	if need.selected {
		return need, need.class != nil
	}
	for s := range l.claimUsers[key] {
		need.node = max(need.node, s.name)
	}
	for _, volume := range volumes.Candidates(slices.Collect(maps.Values(l.byClaimRef[cache.Key{}])), claim) {
		switch holder := l.assumedVolumes[volume.Name]; {
		case holder == key:
			need.candidates = slices.Insert(need.candidates, 0, l.volumes[volume.Name])
		case !l.awaitsVolume(holder):
			need.candidates = append(need.candidates, l.volumes[volume.Name])
		}
	}
	return need, true
}

// awaitsVolume reports whether a choice for a claim still stands.
func (l *storageCache) awaitsVolume(key cache.Key) bool {
	return len(l.claimUsers[key]) > 0 && l.claims[key] != nil && l.claims[key].Spec.VolumeName == ""
}

// volumeChoice is how a claim that is not bound gets a volume on a node. Without a volume, one is made.
type volumeChoice struct {
	claim  *v1.PersistentVolumeClaim
	volume *v1.PersistentVolume
}

// chooseVolumes has a choice for each claim that still needs one, or else the cause against the node.
func chooseVolumes(needs []claimNeed, s *nodeInfo) (choices []volumeChoice, against cause) {
	for _, need := range needs {
		name := need.claim.Name
		free := func(candidate volumeInfo) bool {
			return candidate.reaches(s) && !slices.ContainsFunc(choices, func(c volumeChoice) bool { return c.volume == candidate.PersistentVolume })
		}
		switch i := slices.IndexFunc(need.candidates, free); {
		case need.volume.PersistentVolume != nil:
			if !need.volume.reaches(s) {
				return nil, unreachedCause(name, need.volume)
			}
		case need.node != "" && need.node != s.name:
			return nil, cause{claim: name, text: " is on node ", subject: need.node}
		case i >= 0:
			choices = append(choices, volumeChoice{need.claim, need.candidates[i].PersistentVolume})
		case need.class == nil:
			return nil, cause{claim: name, text: " fits no volume there, and ", subject: need.notProvisioned}
		case !volumes.Allows(need.class, s.node):
			return nil, cause{claim: name, text: " is kept away by the allowedTopologies of StorageClass ", subject: need.class.Name}
		case !need.selected:
			choices = append(choices, volumeChoice{claim: need.claim})
		}
	}
	return choices, cause{}
}

func unreachedCause(claim string, volume volumeInfo) cause {
	if node, isLocalPath := localpath.NodeOf(volume.PersistentVolume); isLocalPath {
		return cause{claim: claim, text: " is on node ", subject: node}
	}
	return cause{claim: claim, text: " is kept away by the node affinity of volume ", subject: volume.Name}
}

// takenClaim finds a claim of ReadWriteOncePod that a placed pod has, and that pod's node.
func (l *clusterCache) takenClaim(needs []claimNeed) (against cause) {
	for _, need := range needs {
		if slices.Contains(need.claim.Spec.AccessModes, v1.ReadWriteOncePod) {
			for s := range l.claimUsers[cache.KeyOf(need.claim)] {
				against = cause{claim: need.claim.Name, text: " is ReadWriteOncePod, and in use on node ", subject: max(against.subject, s.name)}
			}
		}
		if against != (cause{}) {
			break
		}
	}
	return against
}
