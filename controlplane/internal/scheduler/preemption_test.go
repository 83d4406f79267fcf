package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/api/podspec"
)

// sized is a pod of a priority that asks for a number of half cores. A node has four.
func sized(priority, halves int, more string) string {
	return fmt.Sprintf("spec: {priority: %d, containers: [{resources: {requests: {cpu: %dm}}}], %s}", priority, 500*halves, more)
}

func describeResult(v result) string {
	if v.nomination == nil {
		return v.node
	}
	words := []string{"nominated", v.nomination.node}
	for _, victim := range v.nomination.victims {
		words = append(words, victim.Name)
	}
	return strings.Join(words, " ")
}

func TestPreemptionTakesTheFewestAndLeastPods(t *testing.T) {
	const (
		a, b    = "nodeName: a", "nodeName: b"
		guarded = "metadata: {labels: {app: guarded}}, "
		leaving = `metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}, `
		apart   = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: guarded}}}]}}"
	)
	type list = []string
	for name, c := range map[string]struct {
		// placed are named p0, p1 and so on. A budget allows that many of the guarded ones to go.
		placed        list
		allowed       int
		waiting, want list
	}{
		"it fits":                 {list{sized(0, 4, a)}, 0, list{sized(5, 1, "")}, list{"b"}},
		"none is lower":           {list{sized(5, 4, a), sized(6, 4, b)}, 0, list{sized(5, 1, "")}, list{""}},
		"Never":                   {list{sized(0, 4, a), sized(0, 4, b)}, 0, list{sized(5, 1, "preemptionPolicy: Never")}, list{""}},
		"it would not help":       {list{sized(0, 1, a), sized(9, 3, a), sized(9, 4, b)}, 0, list{sized(5, 2, "")}, list{""}},
		"the lowest priority":     {list{sized(2, 4, a), sized(3, 2, b), sized(1, 2, b)}, 0, list{sized(5, 2, "")}, list{"nominated b p2"}},
		"the fewest":              {list{sized(0, 2, a), sized(0, 2, a), sized(0, 4, b)}, 0, list{sized(5, 4, "")}, list{"nominated b p2"}},
		"one that is too small":   {list{sized(1, 3, a), sized(0, 1, a), sized(9, 4, b)}, 0, list{sized(5, 3, "")}, list{"nominated a p0"}},
		"one that leaves anyway":  {list{sized(0, 4, a), leaving + sized(1, 4, b)}, 0, list{sized(5, 4, "")}, list{"nominated b"}},
		"only where it may go":    {list{sized(0, 4, a), sized(1, 4, b)}, 0, list{sized(5, 1, "nodeSelector: {host: b}")}, list{"nominated b p1"}},
		"no mirror pod":           {list{"metadata: {annotations: {kubernetes.io/config.mirror: x}}, " + sized(0, 4, a), sized(9, 4, b)}, 0, list{sized(5, 1, "")}, list{""}},
		"for anti-affinity":       {list{guarded + sized(0, 0, a), sized(0, 1, a), sized(9, 4, b)}, 1, list{sized(5, 1, apart)}, list{"nominated a p0"}},
		"a budget picks the node": {list{guarded + sized(0, 4, a), sized(4, 4, b)}, 0, list{sized(5, 1, "")}, list{"nominated b p1"}},
		"a budget picks the pod":  {list{guarded + sized(0, 2, a), sized(4, 2, a), sized(9, 4, b)}, 0, list{sized(5, 2, "")}, list{"nominated a p1"}},
		"a budget gives way":      {list{guarded + sized(0, 4, a), sized(9, 4, b)}, 0, list{sized(5, 1, "")}, list{"nominated a p0"}},
		"a budget is spent once":  {list{guarded + sized(0, 2, a), guarded + sized(0, 2, a), sized(4, 4, b)}, 1, list{sized(5, 2, ""), sized(5, 2, "")}, list{"nominated a p1", "nominated b p2"}},
		"two share a victim":      {list{sized(0, 4, a), sized(0, 4, b)}, 0, list{sized(5, 2, ""), sized(5, 2, "")}, list{"nominated a p0", "nominated a"}},
		"the place is kept":       {list{sized(0, 2, a), sized(9, 4, b)}, 0, list{sized(5, 4, ""), sized(0, 2, "")}, list{"nominated a p0", ""}},
		"also by anti-affinity":   {list{guarded + sized(0, 0, a), sized(9, 4, b)}, 1, list{sized(5, 1, apart), guarded + sized(0, 1, "")}, list{"nominated a p0", ""}},
		"but not from a higher":   {list{sized(0, 2, a), sized(9, 4, b)}, 0, list{sized(5, 4, ""), sized(7, 2, "")}, list{"", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			q := newQueue()
			q.nodeChanged(nil, testNode(t, "a", ""))
			q.nodeChanged(nil, testNode(t, "b", ""))
			q.budgetChanged(nil, parse(t, &policyv1.PodDisruptionBudget{}, fmt.Sprintf(
				"metadata: {namespace: default, name: guard}, spec: {selector: {matchLabels: {app: guarded}}}, status: {disruptionsAllowed: %d}", c.allowed)))
			for i, pod := range c.placed {
				q.podChanged(nil, testPod(t, fmt.Sprint("p", i), pod))
			}
			results := map[string]string{}
			for i, pod := range c.waiting {
				q.podChanged(nil, testPod(t, fmt.Sprint(i), pod))
				q.schedule(func(pod *v1.Pod, v result) { results[pod.Name] = describeResult(v) })
			}
			for i, want := range c.want {
				if got := results[fmt.Sprint(i)]; got != want {
					t.Errorf("pod %d: got %q, want %q", i, got, want)
				}
			}
		})
	}
}

// Each victim gets a replacement as soon as it is deleted, as from a ReplicaSet. That must not go on for ever.
func TestPreemptionComesToRestWithTheHighestPodsPlaced(t *testing.T) {
	preempted := 0
	for seed := range uint64(200) {
		random, q := rand.New(rand.NewPCG(seed, 0)), newQueue()
		pods, results, made := map[string]*v1.Pod{}, map[string]result{}, 0
		set := func(name string, pod *v1.Pod) {
			q.podChanged(pods[name], pod)
			pods[name] = pod
			maps.DeleteFunc(pods, func(_ string, pod *v1.Pod) bool { return pod == nil })
		}
		halves := func(pod *v1.Pod) int { return int(pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() / 500) }
		add := func(priority, halves int) {
			made++
			set(fmt.Sprint(made), testPod(t, fmt.Sprint(made), fmt.Sprintf("metadata: {resourceVersion: '%d'}, %s", made, sized(priority, halves, ""))))
		}
		nodes := []string{"a", "b", "c"}
		for _, node := range nodes {
			q.nodeChanged(nil, testNode(t, node, ""))
		}
		for steps, toCome := 0, 12; ; steps++ {
			tries := 0
			q.schedule(func(pod *v1.Pod, v result) {
				results[pod.Name] = v
				tries++
				if tries > 1000 {
					t.Fatalf("seed %d: the nominations never come to rest", seed)
				}
			})
			var moves []func()
			if toCome > 0 {
				moves = append(moves, func() { toCome--; add(random.IntN(4), 1+random.IntN(3)) })
			}
			for _, name := range slices.Sorted(maps.Keys(pods)) {
				pod, v := pods[name].DeepCopy(), results[name]
				switch {
				case pod.DeletionTimestamp != nil:
					moves = append(moves, func() { set(name, nil) })
				case pod.Spec.NodeName == "" && v.node != "":
					moves = append(moves, func() { pod.Spec.NodeName = v.node; set(name, pod) })
				case pod.Spec.NodeName == "" && v.nomination != nil:
					for _, chosen := range v.nomination.victims {
						victim := pods[chosen.Name].DeepCopy()
						if victim == nil || victim.DeletionTimestamp != nil {
							continue
						}
						if podspec.Priority(&victim.Spec) >= podspec.Priority(&pod.Spec) {
							t.Fatalf("seed %d: pod %s preempts %s, which is not lower", seed, name, victim.Name)
						}
						moves = append(moves, func() {
							preempted++
							victim.DeletionTimestamp = &metav1.Time{}
							set(victim.Name, victim)
							add(int(*victim.Spec.Priority), halves(victim))
						})
					}
				}
			}
			if len(moves) == 0 {
				break
			}
			if steps > 500 {
				t.Fatalf("seed %d never comes to rest", seed)
			}
			moves[random.IntN(len(moves))]()
		}
		for _, node := range nodes {
			// takenFrom is what the pods of a priority and above hold.
			var takenFrom [4]int
			for _, pod := range pods {
				for priority := 0; pod.Spec.NodeName == node && priority <= int(*pod.Spec.Priority); priority++ {
					takenFrom[priority] += halves(pod)
				}
			}
			for name, pod := range pods {
				if takenFrom[0] > 4 || pod.Spec.NodeName == "" && takenFrom[*pod.Spec.Priority]+halves(pod) <= 4 {
					t.Fatalf("seed %d: pod %s is on %q, and node %s holds %v", seed, name, pod.Spec.NodeName, node, takenFrom)
				}
			}
		}
		if len(q.nominees) > 0 {
			t.Fatalf("seed %d: a nomination is left", seed)
		}
	}
	if preempted < 150 {
		t.Errorf("only %d pods were preempted", preempted)
	}
}
