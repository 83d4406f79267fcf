package autoscalers

import (
	"math"
	"slices"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/api/autoscaling"
)

const defaultDownWindowSeconds = 300

// history is what an autoscaler has proposed and done. A new leader has none, and so holds the replicas for each window's length.
type history struct {
	target types.UID
	// proposals have replicas, and changes how many were added or, if negative, removed.
	proposals, changes []entry
	// attempted is a change whose write has been planned, from the replicas in attemptedFrom.
	attempted     *entry
	attemptedFrom int32
}

type entry struct {
	time     time.Time
	replicas int32
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

// observe notes the target's replicas, which show whether the last attempt has happened.
func (h *history) observe(target types.UID, replicas int32, now time.Time) (changed time.Time, happened bool) {
	if h.target != target {
		*h = history{target: target, proposals: []entry{{now, replicas}}}
	}
	if h.attempted != nil && replicas != h.attemptedFrom {
		h.changes = append(h.changes, *h.attempted)
		changed, happened = h.attempted.time, true
	}
	h.attempted = nil
	h.proposals = since(h.proposals, now.Add(-seconds(autoscaling.MaxWindowSeconds)))
	h.changes = since(h.changes, now.Add(-seconds(autoscaling.MaxPeriodSeconds)))
	return changed, happened
}

func (h *history) attempt(from, to int32, now time.Time) {
	h.attempted, h.attemptedFrom = &entry{now, to - from}, from
}

// since has the entries after a time.
func since(entries []entry, start time.Time) []entry {
	if first := slices.IndexFunc(entries, func(e entry) bool { return e.time.After(start) }); first >= 0 {
		return entries[first:]
	}
	return nil
}

// restrain applies the behavior and the bounds to a proposal, for replicas that are within the bounds.
func (h *history) restrain(in input, proposed int32, status *status) int32 {
	stable := h.stabilize(in, proposed)
	switch {
	case stable < proposed:
		status.set(v2.AbleToScale, true, "ScaleUpStabilized", "fewer replicas were enough within the stabilization window")
	case stable > proposed:
		status.set(v2.AbleToScale, true, "ScaleDownStabilized", "more replicas were needed within the stabilization window")
	default:
		status.set(v2.AbleToScale, true, "ReadyForNewScale", "no stabilization window holds the replicas")
	}
	spec := &in.autoscaler.Spec
	most := in.replicas + h.allowance(in, in.behavior.ScaleUp, +1, spec.MaxReplicas-in.replicas)
	fewest := in.replicas - h.allowance(in, in.behavior.ScaleDown, -1, in.replicas-*spec.MinReplicas)
	switch {
	case stable > most && most == spec.MaxReplicas:
		status.set(v2.ScalingLimited, true, "TooManyReplicas", "the metrics ask for more than maxReplicas")
	case stable > most:
		status.set(v2.ScalingLimited, true, "ScaleUpLimit", "the metrics ask for more than the policies for scaling up allow now")
	case stable < fewest && fewest == *spec.MinReplicas:
		status.set(v2.ScalingLimited, true, "TooFewReplicas", "the metrics ask for fewer than minReplicas")
	case stable < fewest:
		status.set(v2.ScalingLimited, true, "ScaleDownLimit", "the metrics ask for fewer than the policies for scaling down allow now")
	default:
		status.set(v2.ScalingLimited, false, "DesiredWithinRange", "no bound or policy holds the replicas")
	}
	return min(max(stable, fewest), most)
}

// stabilize notes a proposal, and moves only as far as all those of the direction's window agree.
func (h *history) stabilize(in input, proposed int32) int32 {
	window := func(rules *v2.HPAScalingRules) []entry {
		return since(h.proposals, in.now.Add(-seconds(ptr.Deref(rules.StabilizationWindowSeconds, defaultDownWindowSeconds))))
	}
	lowest, highest := proposed, proposed
	for _, earlier := range window(in.behavior.ScaleUp) {
		lowest = min(lowest, earlier.replicas)
	}
	for _, earlier := range window(in.behavior.ScaleDown) {
		highest = max(highest, earlier.replicas)
	}
	// Of equal proposals in a row, the last is in every window that another is in.
	if last := len(h.proposals) - 1; last >= 0 && h.proposals[last].replicas == proposed {
		h.proposals = h.proposals[:last]
	}
	h.proposals = append(h.proposals, entry{in.now, proposed})
	return min(max(in.replicas, lowest), highest)
}

// allowance is by how many replicas the policies let the target move now in a direction, +1 or -1, up to a bound.
func (h *history) allowance(in input, rules *v2.HPAScalingRules, direction float64, bound int32) int32 {
	var allowances []int32
	for _, policy := range rules.Policies {
		var moved float64
		for _, change := range since(h.changes, in.now.Add(-seconds(policy.PeriodSeconds))) {
			moved += float64(change.replicas)
		}
		perPeriod := float64(policy.Value)
		if policy.Type == v2.PercentScalingPolicy {
			perPeriod = math.Ceil((float64(in.replicas) - moved) * float64(policy.Value) / 100)
		}
		allowances = append(allowances, min(saturate(perPeriod-direction*moved), bound))
	}
	switch *rules.SelectPolicy {
	case v2.DisabledPolicySelect:
		return 0
	case v2.MinChangePolicySelect:
		return slices.Min(allowances)
	}
	return slices.Max(allowances)
}
