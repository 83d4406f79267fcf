package app

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/clusternet"
	"berth/internal/agent/network/localnet"
	"berth/internal/agent/network/policies"
	"berth/internal/agent/podenv"
	"berth/runtime"
)

// podServices gives each pod the Services that are its own: the cluster's to an assigned pod, the node's to a local one, and both to a static one.
type podServices struct {
	local *localnet.Network
	// cluster is nil on a node without an API server.
	cluster  *clusternet.Member
	policies *policies.Enforcer
}

func (s podServices) Awaited(pod *v1.Pod) (message string, waiting bool) {
	if message, waiting := s.policies.Awaited(pod); waiting {
		return message, true
	}
	if !desired.Assigned(pod) {
		return s.local.Awaited()
	}
	if s.cluster == nil {
		return "", false
	}
	return s.cluster.Awaited(pod.Spec.HostNetwork)
}

func (s podServices) Surroundings(pod *v1.Pod) podenv.Cluster {
	local := s.local.Surroundings()
	switch {
	case desired.Local(pod), s.cluster == nil:
		return local
	// The local name server knows the cluster's names only if the helper serves those too.
	case desired.Static(pod) && local.Local && len(s.cluster.NameServers) == 0:
		return local
	}
	return s.cluster.Surroundings()
}

// listedUID is that by which the cluster's Services list a pod: its own, or for a static pod that of its mirror pod. It is "" if they cannot.
func (s podServices) listedUID(pod runtime.PodLabels) types.UID {
	switch {
	case s.cluster == nil, pod.Source == desired.SourceLocal:
		return ""
	case pod.Source == desired.SourceAPI:
		return pod.UID
	}
	return s.cluster.ListedUID(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

func (s podServices) DrainLimit(pod runtime.PodLabels) time.Duration {
	limit := s.local.DrainLimit(pod.UID)
	if uid := s.listedUID(pod); uid != "" {
		limit = max(limit, s.cluster.DrainLimit(uid))
	}
	return limit
}

func (s podServices) Drain(ctx context.Context, pod runtime.PodLabels) error {
	uid := s.listedUID(pod)
	if s.local.Started() && pod.Source != desired.SourceAPI {
		if err := s.local.Drain(ctx, pod.UID); err != nil {
			return err
		}
	}
	if uid == "" {
		return nil
	}
	return s.cluster.Drain(ctx, uid)
}
