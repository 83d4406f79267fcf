package policies

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/api/policyfeed"
)

// WhyUnfenced says why no policy has an effect on a pod, or is "".
func (e *Enforcer) WhyUnfenced(spec *v1.Pod) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.whyUnfenced(spec)
}

func (e *Enforcer) whyUnfenced(spec *v1.Pod) string {
	switch attached := e.pods.byUID[spec.UID]; {
	case spec.Spec.HostNetwork:
		return "it has hostNetwork, and so counts as its node"
	case attached != nil && attached.Port == "":
		return "it is on the network of a CNI configuration, where that is up to the plugin"
	}
	return ""
}

// warnOfUnfenced tells once of each pod that a policy selects in vain. It needs the lock.
func (e *Enforcer) warnOfUnfenced() {
	if !e.warningsDue {
		return
	}
	warned := sets.New[types.UID]()
	for _, spec := range e.desired.Pods {
		if e.warned.Has(spec.UID) {
			warned.Insert(spec.UID)
			continue
		}
		why := e.whyUnfenced(spec.Pod)
		if why == "" {
			continue
		}
		if policy := e.policyOf(spec.Pod); policy != "" {
			warned.Insert(spec.UID)
			e.Log.Warn("a NetworkPolicy is not enforced on a pod", "pod", desired.FullName(spec.Pod), "policy", policy, "why", why)
			e.Warn(spec.Pod, policyfeed.ReasonNotEnforced, "Berth does not enforce the NetworkPolicy "+policy+" on this pod, as "+why)
		}
	}
	e.warned, e.warningsDue = warned, false
}

// policyOf names one that selects a pod, or is "".
func (e *Enforcer) policyOf(spec *v1.Pod) string {
	for scope, applies := range scopesOf(desired.SourceOf(spec)) {
		for name, policy := range e.states[scope].PoliciesIn(spec.Namespace) {
			if applies && policyfeed.Selects(policy, spec.Labels) {
				return name
			}
		}
	}
	return ""
}
