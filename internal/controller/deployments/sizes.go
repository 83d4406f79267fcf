package deployments

import (
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// bounds are what a Deployment allows. They count active pods: a terminating one is no replica.
type bounds struct {
	replicas int
	// most is the most pods, and least the fewest available ones.
	most, least      int
	recreate, paused bool
}

func boundsOf(d *appsv1.Deployment) bounds {
	replicas := int(*d.Spec.Replicas)
	b := bounds{replicas: replicas, most: replicas, least: replicas, paused: d.Spec.Paused}
	rolling := d.Spec.Strategy.RollingUpdate
	if b.recreate = rolling == nil; b.recreate || replicas == 0 {
		return b
	}
	// The API has validated both.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		// A percentage was rounded down, and no rollout could move.
		unavailable = 1
	}
	b.most, b.least = replicas+surge, max(replicas-unavailable, 0)
	return b
}

// member is a ReplicaSet whose controller has observed its size.
type member struct {
	size, pods, available, terminating int
	// scaledFor is the Deployment's replicas and most when the size was last set, or zero.
	scaledFor struct{ replicas, most int }
}

// assured is how many of its pods stay available. Its controller deletes the unavailable ones first.
func (m member) assured() int { return min(m.available, m.size) }

// sizing chooses the next sizes. Growth uses only room that is free before any shrinking, and shrinking relies only on
// pods that are available before any growth. So the bounds hold whichever of the resulting writes land, and in any order.
type sizing struct {
	bounds
	members []member
	room    int
}

// target is a member's next size. keep, if it is not 0, is for workload.KeepAnnotation.
type target struct{ size, keep int }

// nextSizes is pure. members go from the oldest revision to the newest, which with hasCurrent has the Deployment's template.
func nextSizes(b bounds, members []member, hasCurrent bool) []target {
	s := sizing{bounds: b, members: slices.Clone(members), room: b.most}
	var active []int
	rescaled := false
	for i, m := range members {
		if s.room -= max(m.size, m.pods); m.size > 0 {
			active, rescaled = append(active, i), rescaled || m.scaledFor.most > 0 && m.scaledFor.replicas != b.replicas
		}
	}
	switch {
	case len(members) == 0:
	case b.recreate && !b.paused:
		s.replace(hasCurrent)
	case b.paused && len(active) == 0:
		s.resume()
	case (b.paused || rescaled) && len(active) == 1:
		s.resize(active[0], b.replicas)
	case rescaled:
		s.inProportion(active)
	case !b.paused && hasCurrent:
		s.roll()
	}
	targets := make([]target, len(members))
	for i, m := range s.members {
		targets[i].size = m.size
		needed := b.least - s.sum(member.assured) + m.assured()
		if shrinks := m.size < max(members[i].size, m.pods); shrinks && needed > m.size && !b.recreate {
			targets[i].keep = needed
		}
	}
	return targets
}

func (s *sizing) sum(of func(member) int) (total int) {
	for _, m := range s.members {
		total += of(m)
	}
	return total
}

func (s *sizing) total() int { return s.sum(func(m member) int { return m.size }) }

// resize goes as far toward a size as the bounds allow.
func (s *sizing) resize(i, size int) {
	m := &s.members[i]
	if size = min(size, s.replicas); size > m.size {
		growth := min(size-m.size, max(s.room, 0))
		m.size, s.room = m.size+growth, s.room-growth
		return
	}
	spare := max(s.sum(member.assured)-s.least, 0)
	m.size = max(size, m.assured()-spare)
}

func (s *sizing) othersGone(i int) bool {
	own := s.members[i]
	return s.sum(func(m member) int { return m.size + m.pods + m.terminating }) == own.size+own.pods+own.terminating
}

// resume scales up a paused Deployment that has no pods.
func (s *sizing) resume() {
	if newest := len(s.members) - 1; !s.recreate || s.othersGone(newest) {
		s.resize(newest, s.replicas)
	}
}

// replace starts no new pod while an old one may still run.
func (s *sizing) replace(hasCurrent bool) {
	newest := len(s.members) - 1
	alone := s.othersGone(newest)
	for i := range s.members {
		switch m := &s.members[i]; {
		case i != newest || !hasCurrent:
			m.size = 0
		case alone:
			m.size = s.replicas
		default:
			m.size = min(m.size, s.replicas)
		}
	}
}

func (s *sizing) roll() {
	newest := len(s.members) - 1
	// Old pods that are not available may yet recover, so they too stay until new ones can take their place.
	excess := s.total() - s.members[newest].size + min(s.members[newest].assured(), s.replicas) - s.least
	s.resize(newest, s.replicas)
	for _, keep := range []func(member) int{member.assured, func(member) int { return 0 }} {
		for i, m := range s.members[:newest] {
			s.resize(i, max(keep(m), m.size-max(excess, 0)))
			excess -= m.size - s.members[i].size
		}
	}
}

// inProportion spreads a change of replicas over the revisions of a rollout, so as not to bet on an unproven one.
func (s *sizing) inProportion(active []int) {
	for _, i := range slices.Backward(active) {
		if m := s.members[i]; m.scaledFor.most > 0 && m.scaledFor.replicas != s.replicas {
			s.resize(i, int(math.Round(float64(m.size)*float64(s.most)/float64(m.scaledFor.most))))
		}
	}
	// Rounding, or pods that had to stay, can leave too many.
	for _, keep := range []func(member) int{member.assured, func(member) int { return 0 }} {
		for _, i := range slices.Backward(active) {
			m := s.members[i]
			s.resize(i, max(keep(m), m.size-max(s.total()-s.most, 0)))
		}
	}
}
