package policies

import (
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"berth/internal/agent/network/policyrules"
	"berth/internal/api/policyfeed"
	"berth/internal/controller/cache"
)

// FollowLocal takes the manifests' policies and namespaces from a state that is yet to be filled.
func (e *Enforcer) FollowLocal(state *cache.State) {
	state.NetworkPolicies.Subscribe(func(old, now *networkingv1.NetworkPolicy) {
		policy := policyfeed.PolicyOf(cache.Either(old, now))
		if now == nil {
			policy.Spec = nil
		}
		e.apply(policyrules.Local, policyfeed.Update{Policies: []policyfeed.Policy{policy}})
	})
	state.Namespaces.Subscribe(func(old, now *v1.Namespace) {
		namespace := policyfeed.Namespace{Name: cache.Either(old, now).Name}
		if now != nil {
			namespace.Labels = now.Labels
		}
		e.apply(policyrules.Local, policyfeed.Update{Namespaces: []policyfeed.Namespace{namespace}})
	})
}
