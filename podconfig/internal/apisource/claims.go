package apisource

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/apiclient"
	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/internal/backoff"
)

// claimKey has the pod in it, as the next pod may find another claim under the name.
type claimKey struct {
	Pod  types.UID
	Name string
}

// fetchClaim asks until the claim is bound, after which its volume does not change. It has no watch, which Kubernetes
// would refuse a node. The scheduler binds a pod's claims before the pod, so the first answer is mostly the last.
func (s *Source) fetchClaim(ctx context.Context, key claimKey, pod *v1.Pod, target *dependency[*desired.Claim]) {
	for failures := 1; ; failures++ {
		claim, err := s.readClaim(ctx, pod, key.Name)
		s.change(func() {
			target.tried = true
			target.err = err
			if err == nil {
				target.value = claim
				target.known = true
			}
		})
		if err == nil || backoff.Wait(ctx, apiclient.Retry(failures)) != nil {
			return
		}
	}
}

func (s *Source) readClaim(ctx context.Context, pod *v1.Pod, name string) (*desired.Claim, error) {
	claim, err := s.Client.PersistentVolumeClaims(pod.Namespace).Get(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := podspec.CheckEphemeralClaim(pod, claim); err != nil {
		return nil, err
	}
	if claim.Status.Phase != v1.ClaimBound {
		return nil, fmt.Errorf("it is %s, and not Bound; kubectl describe pvc says why", claim.Status.Phase)
	}
	volume, err := s.Client.PersistentVolumes().Get(ctx, claim.Spec.VolumeName)
	if err != nil {
		return nil, err
	}
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return nil, errors.New("its PersistentVolume " + volume.Name + " is bound to another claim")
	}
	if err := s.checkReaches(ctx, volume); err != nil {
		return nil, err
	}
	// kubectl keeps a second copy of the object there.
	delete(volume.Annotations, v1.LastAppliedConfigAnnotation)
	volume.TypeMeta = metav1.TypeMeta{}
	return &desired.Claim{Labels: claim.Labels, AccessModes: claim.Spec.AccessModes, Volume: volume}, nil
}

// checkReaches keeps a pod that has named this node from taking a folder of the same path for its volume.
func (s *Source) checkReaches(ctx context.Context, volume *v1.PersistentVolume) error {
	if volume.Spec.NodeAffinity == nil {
		return nil
	}
	node, err := s.Client.Nodes().Get(ctx, s.node)
	if err != nil {
		return err
	}
	if !podspec.VolumeReaches(volume, node) {
		return errors.New("its PersistentVolume " + volume.Name + " is on another node; let the scheduler choose the pod's")
	}
	return nil
}
