package cache

import (
	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

// PodsUsing lists the pods that name a claim, whether or not they have a node or have finished.
func (s *State) PodsUsing(claim Key) []*v1.Pod { return s.Pods.find(term{byClaim, claim.String()}) }

// VolumesOf lists the volumes whose claimRef has a claim's name, which may be that of an earlier claim.
func (s *State) VolumesOf(claim Key) []*v1.PersistentVolume {
	return s.PersistentVolumes.find(term{byClaim, claim.String()})
}

// UnclaimedVolumes lists those without a claimRef.
func (s *State) UnclaimedVolumes() []*v1.PersistentVolume {
	return s.PersistentVolumes.find(term{byClaim, ""})
}

// ClaimsOf lists the claims that name a volume, or with "" those that name none.
func (s *State) ClaimsOf(volume string) []*v1.PersistentVolumeClaim {
	return s.PersistentVolumeClaims.find(term{byVolume, volume})
}

func volumeTermsOf(object Object) (terms []term) {
	switch object := object.(type) {
	case *v1.Pod:
		for _, name := range podspec.ClaimNames(object) {
			terms = append(terms, term{byClaim, Key{Namespace: object.Namespace, Name: name}.String()})
		}
	case *v1.PersistentVolume:
		claim := ""
		if ref := object.Spec.ClaimRef; ref != nil {
			claim = Key{Namespace: ref.Namespace, Name: ref.Name}.String()
		}
		terms = append(terms, term{byClaim, claim})
	case *v1.PersistentVolumeClaim:
		terms = append(terms, term{byVolume, object.Spec.VolumeName})
	}
	return terms
}
