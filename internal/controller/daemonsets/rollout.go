package daemonsets

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// step is what one site needs.
type step struct {
	site
	create bool
	remove []daemon
}

// bounds are both 0 if pods are not to be replaced for their template.
type bounds struct{ unavailable, surge int }

func boundsOf(strategy appsv1.DaemonSetUpdateStrategy, wanted int) bounds {
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType {
		return bounds{}
	}
	// The API has checked both.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, wanted, true)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, wanted, true)
	return bounds{unavailable, surge}
}

// decide returns a step for each site.
func decide(sites []site, limit bounds) []step {
	steps, room := make([]step, len(sites)), limit
	// outdated are the steps that keep a lone pod of an old template.
	var outdated []*step
	for i, s := range sites {
		steps[i].site = s
		next, successor := &steps[i], slices.IndexFunc(s.active, func(d daemon) bool { return d.current })
		switch {
		case !s.allowed:
			next.remove = s.active
		case len(s.active) == 0:
			// Two daemons on a node could fight over its ports and files.
			next.create = s.wanted && !s.terminating
		case limit.surge > 0 && successor > 0:
			// The old pod is first only for as long as the new one is not available.
			next.remove = slices.Concat(s.active[1:successor], s.active[successor+1:])
			room.surge--
		case limit.surge > 0 && len(s.active) > 1 && successor == 0 && !s.available():
			// Either may be the first to recover.
			room.surge--
			next.remove = s.active[2:]
			if s.active[1].current {
				next.remove = s.active[1:]
			}
		default:
			if next.remove = s.active[1:]; s.wanted && !s.active[0].current {
				outdated = append(outdated, next)
			}
		}
		if s.wanted && !s.available() {
			room.unavailable--
		}
	}
	// A pod that is not available has nothing to lose, and its replacement may be the cure.
	for _, next := range outdated {
		if !next.available() && next.replace(limit) {
			room.surge--
		}
	}
	for _, next := range outdated {
		if next.available() && (room.surge > 0 || room.unavailable > 0) {
			// A site that has yet to be cleared keeps its turn, so that a template which fails does not spread.
			next.replace(limit)
			room.surge, room.unavailable = room.surge-1, room.unavailable-1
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
