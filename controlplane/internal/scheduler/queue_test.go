package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/controller/workload"
)

// history drives a queue at random, and judges it by going through all pods and nodes the slow way.
type history struct {
	*testing.T
	*rand.Rand
	queue *queue
	nodes map[string]*v1.Node
	pods  map[string]*v1.Pod
	// assumed are the results whose binds have no outcome yet.
	assumed        map[string]string
	made           int
	placed, waited *int
}

func pick[T any](h *history, options ...T) T { return options[h.IntN(len(options))] }

func (h *history) setPod(name string, pod *v1.Pod) {
	h.queue.podChanged(h.pods[name], pod)
	h.pods[name] = pod
	if pod == nil {
		delete(h.pods, name)
	}
	if pod == nil || !needsNode(pod) {
		delete(h.assumed, name)
	}
}

func (h *history) changeNode() {
	name := pick(h, "a", "b", "c", "d")
	if old := h.nodes[name]; old != nil && h.IntN(4) == 0 {
		h.queue.nodeChanged(old, nil)
		delete(h.nodes, name)
		return
	}
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"zone": pick(h, "east", "west")}}, Spec: v1.NodeSpec{Unschedulable: h.IntN(6) == 0},
		Status: v1.NodeStatus{
			Allocatable: v1.ResourceList{"cpu": resource.MustParse(pick(h, "3", "5")), "pods": resource.MustParse(pick(h, "3", "9"))},
			Conditions:  []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
	h.queue.nodeChanged(h.nodes[name], node)
	h.nodes[name] = node
}

func (h *history) addPod() {
	app := func() map[string]string { return map[string]string{"app": pick(h, "x", "y", "z")} }
	h.made++
	name := fmt.Sprint(h.made)
	terms := []v1.PodAffinityTerm{{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{MatchLabels: app()}}}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: name, Labels: app(), OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}}},
		Spec: v1.PodSpec{SchedulerName: v1.DefaultSchedulerName, Containers: []v1.Container{{
			Resources: v1.ResourceRequirements{Requests: v1.ResourceList{"cpu": resource.MustParse(pick(h, "0", "1", "2"))}},
			Ports:     []v1.ContainerPort{{HostPort: pick[int32](h, 0, 0, 80)}},
		}}},
	}
	switch h.IntN(7) {
	case 0:
		pod.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case 1:
		pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case 2:
		pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: "zone", WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: terms[0].LabelSelector}}
	case 3:
		pod.Spec.NodeName = pick(h, "a", "absent")
	}
	h.setPod(name, pod)
}

func (h *history) changePod(name string) {
	pod := h.pods[name].DeepCopy()
	switch step := h.IntN(8); {
	case step <= 1:
		pod = nil
	case step == 2:
		pod.DeletionTimestamp = &metav1.Time{}
	case step == 3:
		pod.Labels["app"] = pick(h, "x", "y", "z")
	case step == 4 && pod.Spec.NodeName != "":
		pod.Status.Phase = v1.PodFailed
	case step == 4:
		h.queue.forgetAssumed(pod.UID)
		delete(h.assumed, name)
	case step == 5 && needsNode(pod):
		// Someone else has bound it first.
		pod.Spec.NodeName = "b"
	case needsNode(pod):
		pod.Spec.NodeName = h.assumed[name]
	}
	h.setPod(name, pod)
}

func selects(selector *metav1.LabelSelector, pod *v1.Pod) bool {
	return labels.Equals(selector.MatchLabels, pod.Labels)
}

func isRequiredAntiAffinity(pod, other *v1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.PodAntiAffinity != nil && selects(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector, other)
}

func (h *history) fits(pod *v1.Pod, node *v1.Node) bool {
	cpuOf := func(pod *v1.Pod) int64 { return pod.Spec.Containers[0].Resources.Requests.Cpu().Value() }
	hasPort := func(pod *v1.Pod) bool { return pod.Spec.Containers[0].Ports[0].HostPort != 0 }
	zone := node.Labels["zone"]
	cpu := cpuOf(pod)
	count := int64(1)
	zones := map[string][]*v1.Pod{}
	for _, n := range h.nodes {
		if zones[n.Labels["zone"]] == nil {
			zones[n.Labels["zone"]] = []*v1.Pod{}
		}
		for _, other := range h.pods {
			if workload.Finished(other) || other.Spec.NodeName+h.assumed[other.Name] != n.Name {
				continue
			}
			zones[n.Labels["zone"]] = append(zones[n.Labels["zone"]], other)
			if n == node {
				cpu = cpu + cpuOf(other)
				count = count + 1
				if hasPort(pod) && hasPort(other) {
					return false
				}
			}
		}
	}
	if node.Spec.Unschedulable || count > node.Status.Allocatable.Pods().Value() || cpuOf(pod) > 0 && cpu > node.Status.Allocatable.Cpu().Value() ||
		slices.ContainsFunc(zones[zone], func(other *v1.Pod) bool {
			return isRequiredAntiAffinity(pod, other) || isRequiredAntiAffinity(other, pod)
		}) {
		return false
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		wanted := func(other *v1.Pod) bool {
			return selects(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector, other)
		}
		return slices.ContainsFunc(zones[zone], wanted) || wanted(pod) && !slices.ContainsFunc(slices.Concat(zones["east"], zones["west"]), wanted)
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		counted := func(pods ...*v1.Pod) int {
			return len(slices.DeleteFunc(slices.Clone(pods), func(p *v1.Pod) bool { return !selects(c.LabelSelector, p) || p.DeletionTimestamp != nil }))
		}
		for _, others := range zones {
			if counted(zones[zone]...)+counted(pod)-counted(others...) > 1 {
				return false
			}
		}
	}
	return true
}

func (h *history) scheduleAndJudge() {
	h.queue.schedule(func(pod *v1.Pod, v result) {
		if v.node == "" {
			return
		}
		if node := h.nodes[v.node]; h.assumed[pod.Name] != "" || !needsNode(h.pods[pod.Name]) || node == nil || !h.fits(pod, node) {
			h.Fatalf("pod %s was put on node %s, where it may not go", pod.Name, v.node)
		}
		h.assumed[pod.Name] = v.node
		*h.placed++
	})
	for name, pod := range h.pods {
		for _, node := range h.nodes {
			if needsNode(pod) && h.assumed[name] == "" {
				*h.waited++
				if h.fits(pod, node) {
					h.Fatalf("pod %s waits, and fits on node %s", name, node.Name)
				}
			}
		}
	}
}

func TestNoPodGoesWhereItDoesNotFitAndNoneThatFitsWaits(t *testing.T) {
	var placed, waited int
	const seeds = 300
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			h := &history{
				T: t, Rand: rand.New(rand.NewPCG(seed, 0)), queue: newQueue(), placed: &placed, waited: &waited,
				nodes: map[string]*v1.Node{}, pods: map[string]*v1.Pod{}, assumed: map[string]string{},
			}
			for range 120 {
				switch step := h.IntN(10); {
				case step < 2:
					h.changeNode()
				case step < 4 || len(h.pods) == 0:
					h.addPod()
				default:
					h.changePod(pick(h, slices.Sorted(maps.Keys(h.pods))...))
				}
				if h.IntN(3) > 0 {
					h.scheduleAndJudge()
				}
			}
			for name := range h.pods {
				h.setPod(name, nil)
			}
			for _, node := range h.nodes {
				h.queue.nodeChanged(node, nil)
			}
			if q := h.queue; len(q.nodeInfos)+len(q.nodes)+len(q.podGroups)+len(q.withAffinity)+len(q.replicas)+len(q.entries)+len(q.waiting)+len(q.dependent)+len(q.placed)+len(q.priorities) > 0 {
				t.Errorf("an empty cluster leaves %+v", *q)
			}
		})
	}
	t.Logf("%d placements and %d refusals judged", placed, waited)
	if placed == 0 || waited == 0 {
		t.Error("the histories try too little")
	}
}

func TestFreedCapacityGoesByPriorityAndThenByAge(t *testing.T) {
	q := newQueue()
	q.nodeChanged(nil, testNode(t, "a", ""))
	add := func(name string, second, version int, more string) *v1.Pod {
		pod := testPod(t, name, "spec: {containers: [{ports: [{hostPort: 80}]}], "+more+"}")
		pod.CreationTimestamp.Time = time.Unix(int64(second), 0)
		pod.ResourceVersion = fmt.Sprint(version)
		q.podChanged(nil, pod)
		return pod
	}
	holder := add("holder", 0, 1, "nodeName: a")
	add("fourth", 2, 4, "")
	add("third", 2, 3, "")
	add("second", 1, 9, "")
	add("first", 3, 5, "priority: 1")
	for _, want := range []string{"first", "second", "third", "fourth"} {
		q.podChanged(holder, nil)
		q.schedule(func(pod *v1.Pod, v result) {
			if v.node != "" {
				holder = pod
			}
		})
		if holder.Name != want {
			t.Fatalf("the port went to %s, want %s", holder.Name, want)
		}
	}
}

func TestAWaitingPodIsTriedOnlyByAChangeThatMayHelp(t *testing.T) {
	q := newQueue()
	node := testNode(t, "a", "")
	other := testPod(t, "other", "metadata: {namespace: team}, spec: {nodeName: a}")
	expect := func(change, want string) {
		t.Helper()
		got := "untried"
		q.schedule(func(_ *v1.Pod, v result) { got = "tried " + v.node })
		if got != want {
			t.Errorf("after %s: got %q, want %q", change, got, want)
		}
	}
	q.nodeChanged(nil, node)
	q.podChanged(nil, other)
	q.podChanged(nil, testPod(t, "waiting", `spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
		{topologyKey: host, labelSelector: {}, namespaceSelector: {matchLabels: {tier: gold}}}]}}}`))
	expect("its creation", "tried ")
	q.nodeChanged(node, parse(t, node.DeepCopy(), "status: {images: [{names: [web]}]}"))
	q.podChanged(other, parse(t, other.DeepCopy(), "status: {phase: Running}"))
	expect("changes of status", "untried")
	q.namespaceChanged(nil, parse(t, &v1.Namespace{}, "metadata: {name: team, labels: {tier: gold}}"))
	expect("a namespace's new label", "tried a")
}
