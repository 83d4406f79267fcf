package statefulsets

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// firstReportSlack is how long after a pod's start its node may first report it as not ready.
const firstReportSlack = 2 * time.Second

// replica is a pod of the set.
type replica struct {
	*v1.Pod
	ordinal   int
	revision  string
	available bool
}

// neverReady reports whether a pod has served nobody yet.
func (r replica) neverReady() bool {
	ready := workload.Condition(r.Pod, v1.PodReady)
	started := r.Status.StartTime
	return ready.Status != v1.ConditionTrue && (started == nil || !ready.LastTransitionTime.After(started.Add(firstReportSlack)))
}

// crashing reports whether a container of the pod keeps ending.
func (r replica) crashing() bool {
	return slices.ContainsFunc(slices.Concat(r.Status.InitContainerStatuses, r.Status.ContainerStatuses), func(container v1.ContainerStatus) bool {
		return container.State.Waiting != nil && container.State.Waiting.Reason == "CrashLoopBackOff"
	})
}

// goal is what the set's spec asks for.
type goal struct {
	// The ordinals are from start to end-1. Those from partition on are to have the update revision.
	start, end, partition int
	current, update       string
	ordered               bool
	// maxUnavailable is 0 if pods are not to be replaced for their revision.
	maxUnavailable int
}

func goalOf(set *appsv1.StatefulSet, current, update string) goal {
	spec := &set.Spec
	g := goal{current: current, update: update, ordered: spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement}
	g.start = int(ptr.Deref(spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	g.end = g.start + int(*spec.Replicas)
	rolling := ptr.Deref(spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	g.partition = g.start + int(ptr.Deref(rolling.Partition, 0))
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType {
		// The API has checked it, and none counts as 0.
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, int(*spec.Replicas), true)
		g.maxUnavailable = max(unavailable, 1)
	}
	return g
}

func (g goal) wants(ordinal int) bool { return g.start <= ordinal && ordinal < g.end }

func (g goal) revisionFor(ordinal int) string {
	if g.wants(ordinal) && ordinal < g.partition {
		return g.current
	}
	return g.update
}

// outdated leaves out a pod that was updated before the partition was raised.
func (g goal) outdated(r replica) bool {
	return workload.Active(r.Pod) && r.revision != g.update && r.revision != g.revisionFor(r.ordinal)
}

// steps are what to do next.
type steps struct {
	// create has the ordinals in rising order.
	create []int
	// finished pods make way for their successors. remove are those of ordinals that are not wanted, and replace the outdated.
	finished, remove, replace []replica
}

// decide takes the pods in the order of their ordinals. Its cost does not depend on how many are missing.
func decide(g goal, replicas []replica) (s steps) {
	var wanted, surplus []replica
	unavailable := g.end - g.start
	for _, r := range replicas {
		if workload.Finished(r.Pod) && r.DeletionTimestamp == nil {
			s.finished = append(s.finished, r)
		}
		if !g.wants(r.ordinal) {
			surplus = append(surplus, r)
			continue
		}
		wanted = append(wanted, r)
		if r.available {
			unavailable--
		}
	}
	s.create = g.missing(wanted)
	if !g.ordered {
		s.remove = slices.DeleteFunc(surplus, func(r replica) bool { return !workload.Active(r.Pod) })
	} else if unavailable == 0 {
		s.remove = nextToRemove(surplus)
	}
	if g.maxUnavailable == 0 {
		return s
	}
	if !g.ordered {
		replicas = wanted
	}
	if !g.ordered || len(surplus) == 0 {
		s.replace = g.nextInLine(wanted, unavailable)
	}
	busy := len(s.create)+len(s.replace) > 0 || g.ordered && len(s.remove) > 0
	for _, r := range g.broken(replicas, busy) {
		if !slices.Contains(s.replace, r) && !slices.Contains(s.remove, r) {
			s.replace = append(s.replace, r)
		}
	}
	return s
}

// missing returns the ordinals that may get a pod now.
func (g goal) missing(wanted []replica) (ordinals []int) {
	for ordinal := g.start; ordinal < g.end && len(ordinals) < workload.MaxBurst; ordinal++ {
		available := false
		if len(wanted) > 0 && wanted[0].ordinal == ordinal {
			available = wanted[0].available
			wanted = wanted[1:]
		} else {
			ordinals = append(ordinals, ordinal)
		}
		if g.ordered && !available {
			break
		}
	}
	return ordinals
}

// nextToRemove is the highest pod, once the last has gone. One that has lost its health waits for those below it to regain theirs.
func nextToRemove(surplus []replica) []replica {
	if len(surplus) == 0 {
		return nil
	}
	highest := surplus[len(surplus)-1]
	othersUnavailable := slices.ContainsFunc(surplus[:len(surplus)-1], func(r replica) bool { return !r.available })
	if !workload.Active(highest.Pod) || !highest.available && !highest.neverReady() && othersUnavailable {
		return nil
	}
	return []replica{highest}
}

// nextInLine goes down from the highest ordinal for as long as maxUnavailable allows.
func (g goal) nextInLine(wanted []replica, unavailable int) (next []replica) {
	spare := g.maxUnavailable - unavailable
	if g.ordered && unavailable > 0 {
		// Pods come back in order, so the next batch waits for the whole of the last.
		spare = min(spare, 0)
	}
	for _, r := range slices.Backward(wanted) {
		if !g.outdated(r) || r.ordinal < g.partition {
			continue
		}
		if r.available {
			spare--
		}
		if spare < 0 {
			break
		}
		next = append(next, r)
	}
	return next
}

// broken returns the outdated pods that go out of their turn, as the rollout would wait for them in vain. None is ready.
//
// One that has never been ready goes at once. One that has may only be missing a peer, so it goes only if it crashes, or its
// revision has been given up or works nowhere. It goes alone, and not while the update revision fails too, which would spread that to every pod.
func (g goal) broken(replicas []replica, busy bool) (broken []replica) {
	currentWorks := false
	for _, r := range replicas {
		currentWorks = currentWorks || r.revision == g.current && workload.Ready(r.Pod)
		unproven := r.revision == g.update && g.update != g.current && !r.available
		busy = busy || unproven || !workload.Active(r.Pod)
		if g.outdated(r) && r.neverReady() {
			broken = append(broken, r)
		}
	}
	if busy || len(broken) > 0 {
		return broken
	}
	// The lowest goes first, as under OrderedReady no higher pod could come back before it.
	for _, r := range replicas {
		if g.outdated(r) && !workload.Ready(r.Pod) && (r.revision != g.current || !currentWorks || r.crashing()) {
			return []replica{r}
		}
	}
	return nil
}
