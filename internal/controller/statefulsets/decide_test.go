package statefulsets

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/workload"
)

// replicaOf reads a word such as b+: the revision, then + for available, ? for not yet ready, ! for no longer ready,
// * for crashing since, ~ for terminating or x for failed.
func replicaOf(ordinal int, word string) replica {
	started := metav1.Unix(1e9, 0)
	ready := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse, LastTransitionTime: started}
	pod := &v1.Pod{Status: v1.PodStatus{Phase: v1.PodRunning, StartTime: &started}}
	switch word[1] {
	case '+':
		ready.Status = v1.ConditionTrue
	case '*':
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{State: v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}
		fallthrough
	case '!':
		ready.LastTransitionTime = metav1.NewTime(started.Add(time.Minute))
	case '~':
		pod.DeletionTimestamp = &started
	case 'x':
		pod.Status.Phase = v1.PodFailed
	}
	pod.Status.Conditions = []v1.PodCondition{ready}
	return replica{pod, ordinal, word[:1], word[1] == '+'}
}

// replicasFrom takes a word for each ordinal, or . for none.
func replicasFrom(words []string) (replicas []replica) {
	for ordinal, word := range words {
		if word != "." {
			replicas = append(replicas, replicaOf(ordinal, word))
		}
	}
	return replicas
}

func (s steps) String() string {
	var words []string
	for _, ordinal := range s.create {
		words = append(words, fmt.Sprint("+", ordinal))
	}
	for _, r := range slices.Concat(s.finished, s.remove, s.replace) {
		words = append(words, fmt.Sprint("-", r.ordinal))
	}
	return strings.Join(words, " ")
}

func TestDecide(t *testing.T) {
	ordered := func(current, update string) goal {
		return goal{end: 3, current: current, update: update, ordered: true, maxUnavailable: 1}
	}
	with := func(g goal, change func(*goal)) goal {
		change(&g)
		return g
	}
	parallel := func(g *goal) { g.ordered = false }
	steady, rolling := ordered("a", "a"), ordered("a", "b")
	for _, c := range []struct {
		name       string
		goal       goal
		pods, want string
	}{
		{"the first pod", steady, "", "+0"},
		{"the next waits for the last", steady, "a?", ""},
		{"and for all before it", steady, "a! a+", ""},
		{"a gap", steady, "a+ . a?", "+1"},
		{"in parallel", with(steady, parallel), ". a?", "+0 +2"},
		{"a terminating pod keeps its ordinal", with(steady, parallel), "a~ a+ a+", ""},
		{"a failed pod goes out of turn", steady, "a? a+ ax", "-2"},
		{"a later start", with(steady, func(g *goal) { g.start, g.end = 2, 4 }), "a+ a+ a+", "+3"},
		{"then the lower ordinals go", with(steady, func(g *goal) { g.start, g.end = 2, 4 }), "a+ a+ a+ a+", "-1"},

		{"the highest goes first", steady, "a+ a+ a+ a+ a+", "-4"},
		{"the next waits until it has gone", steady, "a+ a+ a+ a+ a~", ""},
		{"none goes while one that stays is unready", steady, "a+ a! a+ a+", ""},
		{"nor an unready one before another", steady, "a+ a+ a+ a! a!", ""},
		{"unless it has never been ready", steady, "a+ a+ a+ a! a?", "-4"},
		{"all go in parallel", with(steady, parallel), "a! a+ a+ a+ a+", "-3 -4"},

		{"a rollout starts at the top", rolling, "a+ a+ a+", "-2"},
		{"it waits for the new pod", rolling, "a+ a+ b?", ""},
		{"and for an old one that has a fault", rolling, "a+ a! a+", ""},
		{"unless it is that one's turn", rolling, "a+ a! b+", "-1"},
		{"it waits for a scale-down", rolling, "a+ a+ a+ a~", ""},
		{"a partition", with(rolling, func(g *goal) { g.partition = 2 }), "a+ a+ b+", ""},
		{"a raised partition takes nothing back", with(rolling, func(g *goal) { g.partition = 3 }), "a+ a+ b?", ""},
		{"OnDelete", with(rolling, func(g *goal) { g.maxUnavailable = 0 }), "a+ a+ c?", ""},
		{"two at once", with(rolling, func(g *goal) { g.maxUnavailable = 2 }), "a+ a+ a+", "-2 -1"},
		{"in order, a batch waits for the last", with(rolling, func(g *goal) { g.maxUnavailable = 2 }), "a+ b+ b?", ""},
		{"in parallel it does not", with(rolling, func(g *goal) { g.maxUnavailable, g.ordered = 2, false }), "a+ b+ b?", "-0"},

		{"mended", ordered("a", "c"), "a+ a+ b?", "-2"},
		{"undone", steady, "a! a+ b!", "-2"},
		{"broken from the start", rolling, "a?", "-0"},
		{"broken from the start, in parallel", with(rolling, parallel), "a? a? a?", "-0 -1 -2"},
		{"a lower pod has come back broken", ordered("a", "c"), "b? a+ b?", "-0 -2"},
		{"it has lost its readiness since", ordered("a", "c"), "b! a+ b!", "-0"},
		{"one ordinal crashes on the current revision", rolling, "a* a+ a+", "-0"},
		{"but the update is no better", rolling, "a* a+ b?", ""},
		{"every pod has", rolling, "a! a! a!", "-0"},
		{"they go one by one", rolling, "a~ a! a!", ""},
		{"a failing update does not spread to the pods that miss it", rolling, "a! a! b?", ""},
		{"a broken pod below the partition", with(ordered("a", "c"), func(g *goal) { g.partition = 3 }), "a+ b? a+", "-1"},
		{"broken pods that hold up a scale-down", steady, "a+ a+ a+ b! b!", "-3"},
	} {
		if got := decide(c.goal, replicasFrom(strings.Fields(c.pods))).String(); got != c.want {
			t.Errorf("%s: with %q got %q, want %q", c.name, c.pods, got, c.want)
		}
	}
}

func TestTheLargestSetIsPlannedLikeASmallOne(t *testing.T) {
	if got := decide(goal{start: math.MaxInt32, end: 2 * math.MaxInt32, maxUnavailable: 1}, nil); len(got.create) != workload.MaxBurst {
		t.Errorf("%d pods are made at once", len(got.create))
	}
}

// The revisions a and b have broken, and their pods that are not ready never will be.
func TestFromAnyStateAWorkingRevisionIsRolledOutWithinTheBound(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := goal{end: random.IntN(5), current: []string{"a", "c"}[random.IntN(2)], update: "c", ordered: seed%2 == 0, maxUnavailable: 1 + random.IntN(2)}
		// A revision's pods are all alike in this, as a fault of one pod alone does hold up a rollout.
		states := []string{".", "a" + string("+!"[random.IntN(2)]), "a?", "a*", "b+", "b!", "b?", "b~", "bx", "c+", "c?"}
		pods := make([]string, 6)
		for i := range pods {
			pods[i] = states[random.IntN(len(states))]
		}
		first := slices.Clone(pods)
		for range 100 {
			s := decide(g, replicasFrom(pods))
			for _, r := range slices.Concat(s.finished, s.remove, s.replace) {
				pods[r.ordinal] = r.revision + "~"
			}
			away := len(slices.DeleteFunc(slices.Clone(pods[:g.end]), func(word string) bool { return strings.HasSuffix(word, "+") }))
			if slices.ContainsFunc(s.replace, func(r replica) bool { return r.available }) && away > g.maxUnavailable {
				t.Fatalf("seed %d: %+v has come to %v", seed, g, pods)
			}
			for _, ordinal := range s.create {
				pods[ordinal] = "c?"
			}
			for i, word := range pods {
				if moves := random.IntN(2) == 0; moves && strings.HasSuffix(word, "~") {
					pods[i] = "."
				} else if moves && word == "c?" {
					pods[i] = "c+"
				}
			}
		}
		if want := slices.Concat(slices.Repeat([]string{"c+"}, g.end), slices.Repeat([]string{"."}, len(pods)-g.end)); !slices.Equal(pods, want) {
			t.Fatalf("seed %d: %+v goes from %v to %v", seed, g, first, pods)
		}
	}
}
