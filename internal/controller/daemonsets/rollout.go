package daemonsets

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// step is what one node needs.
type step struct {
	nodeState
	create bool
	remove []daemonPod
}

// bounds are both 0 if pods are not to be replaced for their template.
type bounds struct{ unavailable, surge int }

func boundsOf(strategy appsv1.DaemonSetUpdateStrategy, desired int) bounds {
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType {
		return bounds{}
	}
	// The API has checked both.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, desired, true)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, desired, true)
	return bounds{unavailable, surge}
}

// decide returns a step for each node.
func decide(nodeStates []nodeState, limit bounds) []step {
	steps := make([]step, len(nodeStates))
	budget := limit
	// outdated are the steps that keep a lone pod of an old template.
	var outdated []*step
	for i, s := range nodeStates {
		steps[i].nodeState = s
		next := &steps[i]
		successor := slices.IndexFunc(s.active, func(d daemonPod) bool { return d.current })
		switch {
		case !s.allowed:
			next.remove = s.active
		case len(s.active) == 0:
			// Two pods on a node could conflict over its ports and files.
			next.create = s.desired && !s.terminating
		case limit.surge > 0 && successor > 0:
			// The old pod is first only for as long as the new one is not available.
			next.remove = slices.Concat(s.active[1:successor], s.active[successor+1:])
			budget.surge--
		case limit.surge > 0 && len(s.active) > 1 && successor == 0 && !s.available():
			// Either may be the first to recover.
			budget.surge--
			next.remove = s.active[2:]
			if s.active[1].current {
				next.remove = s.active[1:]
			}
		default:
			next.remove = s.active[1:]
			if s.desired && !s.active[0].current {
				outdated = append(outdated, next)
			}
		}
		if s.desired && !s.available() {
			budget.unavailable--
		}
	}
	// A pod that is not available is replaced outside the budget, as that costs no availability and may fix it.
	for _, next := range outdated {
		if !next.available() && next.replace(limit) {
			budget.surge--
		}
	}
	for _, next := range outdated {
		if next.available() && (budget.surge > 0 || budget.unavailable > 0) {
			// A node whose old pods have yet to go still counts against the budget, so that a template which fails does not spread.
			next.replace(limit)
			budget.surge = budget.surge - 1
			budget.unavailable = budget.unavailable - 1
		}
	}
	return steps
}

// replace reports whether it adds a pod.
func (s *step) replace(limit bounds) bool {
	if limit.surge > 0 {
		s.create = len(s.active) == 1 && !s.terminating
	} else if limit.unavailable > 0 {
		s.remove = s.active
	}
	return s.create
}
