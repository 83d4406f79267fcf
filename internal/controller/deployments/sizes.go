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
	// maxPods is the most pods, and minAvailable the fewest available ones.
	maxPods, minAvailable int
	recreate, paused      bool
}

func boundsOf(d *appsv1.Deployment) bounds {
	replicas := int(*d.Spec.Replicas)
	b := bounds{replicas: replicas, maxPods: replicas, minAvailable: replicas, paused: d.Spec.Paused}
	rolling := d.Spec.Strategy.RollingUpdate
	b.recreate = rolling == nil
	if b.recreate || replicas == 0 {
		return b
	}
	// The API has validated both.
	surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, replicas, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		// A percentage was rounded down, and no rollout could move.
		unavailable = 1
	}
	b.maxPods = replicas + surge
	b.minAvailable = max(replicas-unavailable, 0)
	return b
}

// setState is a ReplicaSet whose controller has observed its size.
type setState struct {
	size, pods, available, terminating int
	// scaledFor is the Deployment's replicas and maxPods when the size was last set, or zero.
	scaledFor struct{ replicas, maxPods int }
}

// staysAvailable is how many of its pods stay available. Its controller deletes the unavailable ones first.
func (m setState) staysAvailable() int { return min(m.available, m.size) }

// sizing chooses the next sizes. Growth uses only the surge that is free before any shrinking, and shrinking relies only on
// pods that are available before any growth. So the bounds hold whichever of the resulting writes land, and in any order.
type sizing struct {
	bounds
	setStates   []setState
	surgeBudget int
}

// target is a member's next size. keep, if it is not 0, is for workload.KeepAnnotation.
type target struct{ size, keep int }

// nextSizes is pure. setStates go from the oldest revision to the newest, which with hasCurrent has the Deployment's template.
func nextSizes(b bounds, setStates []setState, hasCurrent bool) []target {
	s := sizing{bounds: b, setStates: slices.Clone(setStates), surgeBudget: b.maxPods}
	var active []int
	rescaled := false
	for i, m := range setStates {
		s.surgeBudget -= max(m.size, m.pods)
		if m.size > 0 {
			active = append(active, i)
			rescaled = rescaled || m.scaledFor.maxPods > 0 && m.scaledFor.replicas != b.replicas
		}
	}
	switch {
	case len(setStates) == 0:
	case b.recreate && !b.paused:
		s.scaleForRecreate(hasCurrent)
	case b.paused && len(active) == 0:
		s.resume()
	case (b.paused || rescaled) && len(active) == 1:
		s.resize(active[0], b.replicas)
	case rescaled:
		s.scaleProportionally(active)
	case !b.paused && hasCurrent:
		s.scaleForRollingUpdate()
	}
	targets := make([]target, len(setStates))
	for i, m := range s.setStates {
		targets[i].size = m.size
		needed := b.minAvailable - s.sum(setState.staysAvailable) + m.staysAvailable()
		if shrinks := m.size < max(setStates[i].size, m.pods); shrinks && needed > m.size && !b.recreate {
			targets[i].keep = needed
		}
	}
	return targets
}

// sizesWithoutRollout is nextSizes for a newest revision that can never run. No pod is given up for it: the others go on as if paused.
func sizesWithoutRollout(b bounds, setStates []setState) []target {
	old := setStates[:len(setStates)-1]
	if !slices.ContainsFunc(old, func(m setState) bool { return m.size > 0 }) {
		return nextSizes(b, setStates, true)
	}
	b.paused = true
	return append(nextSizes(b, old, false), target{})
}

func (s *sizing) sum(of func(setState) int) (total int) {
	for _, m := range s.setStates {
		total += of(m)
	}
	return total
}

func (s *sizing) total() int { return s.sum(func(m setState) int { return m.size }) }

// resize goes as far toward a size as the bounds allow.
func (s *sizing) resize(i, size int) {
	m := &s.setStates[i]
	size = min(size, s.replicas)
	if size > m.size {
		growth := min(size-m.size, max(s.surgeBudget, 0))
		m.size = m.size + growth
		s.surgeBudget = s.surgeBudget - growth
		return
	}
	spare := max(s.sum(setState.staysAvailable)-s.minAvailable, 0)
	m.size = max(size, m.staysAvailable()-spare)
}

func (s *sizing) othersGone(i int) bool {
	own := s.setStates[i]
	return s.sum(func(m setState) int { return m.size + m.pods + m.terminating }) == own.size+own.pods+own.terminating
}

// resume scales up a paused Deployment that has no pods.
func (s *sizing) resume() {
	if newest := len(s.setStates) - 1; !s.recreate || s.othersGone(newest) {
		s.resize(newest, s.replicas)
	}
}

// scaleForRecreate starts no new pod while an old one may still run.
func (s *sizing) scaleForRecreate(hasCurrent bool) {
	newest := len(s.setStates) - 1
	alone := s.othersGone(newest)
	for i := range s.setStates {
		switch m := &s.setStates[i]; {
		case i != newest || !hasCurrent:
			m.size = 0
		case alone:
			m.size = s.replicas
		default:
			m.size = min(m.size, s.replicas)
		}
	}
}

func (s *sizing) scaleForRollingUpdate() {
	newest := len(s.setStates) - 1
	// Old pods that are not available may yet recover, so they too stay until new ones can take their place.
	excess := s.total() - s.setStates[newest].size + min(s.setStates[newest].staysAvailable(), s.replicas) - s.minAvailable
	s.resize(newest, s.replicas)
	for _, keep := range []func(setState) int{setState.staysAvailable, func(setState) int { return 0 }} {
		for i, m := range s.setStates[:newest] {
			s.resize(i, max(keep(m), m.size-max(excess, 0)))
			excess -= m.size - s.setStates[i].size
		}
	}
}

// scaleProportionally spreads a change of replicas over the revisions of a rollout, so that an unproven revision does not get all of it.
func (s *sizing) scaleProportionally(active []int) {
	for _, i := range slices.Backward(active) {
		if m := s.setStates[i]; m.scaledFor.maxPods > 0 && m.scaledFor.replicas != s.replicas {
			s.resize(i, int(math.Round(float64(m.size)*float64(s.maxPods)/float64(m.scaledFor.maxPods))))
		}
	}
	// Rounding, or pods that had to stay, can leave too many.
	for _, keep := range []func(setState) int{setState.staysAvailable, func(setState) int { return 0 }} {
		for _, i := range slices.Backward(active) {
			m := s.setStates[i]
			s.resize(i, max(keep(m), m.size-max(s.total()-s.maxPods, 0)))
		}
	}
}
