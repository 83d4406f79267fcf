package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/timeline"
)

// The reasons in a pod's status that have a meaning beyond display.
const (
	ReasonTerminating = "Terminating"
	ReasonEvicted     = "Evicted"
	ReasonKept        = "Kept"
)

// Stage says what the API server may be told of a pod.
type Stage int

const (
	// Tentative is a status for the local endpoint only.
	Tentative Stage = iota
	// Observed is a status to report.
	Observed
	// Removed is the last status of a pod of which nothing is left on the node.
	Removed
)

// Event is something that has befallen a pod, or one of its containers, or else a Service.
type Event struct {
	Service               *v1.Service
	Pod                   *v1.Pod
	Container             string
	Type, Reason, Message string
}

type entry struct {
	pod     *v1.Pod
	stage   Stage
	details timeline.Details
}

// listener hears of changes after they are made. It must neither block nor call the Store.
type listener interface {
	podChanged(name types.NamespacedName)
	nodeChanged()
	record(event Event)
}

// Store keeps the newest status of each pod and of the node's parts. Its zero value is ready to use.
type Store struct {
	// listeners are added before anything runs.
	listeners []listener

	mu        sync.Mutex
	pods      map[types.UID]entry
	departed  []account
	leftovers map[types.UID]string
	// problems has an entry for each part that has reported. It is "" for a healthy one.
	problems map[string]string
	pressure map[v1.NodeConditionType]v1.NodeCondition
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// SetPod publishes a pod with its status. The caller must not change it afterwards.
func (s *Store) SetPod(pod *v1.Pod, stage Stage, details timeline.Details) {
	s.mu.Lock()
	if s.pods == nil {
		s.pods = map[types.UID]entry{}
	}
	s.pods[pod.UID] = entry{pod: pod, stage: stage, details: details}
	s.mu.Unlock()
	s.announcePod(pod)
}

// DeletePod forgets a pod that is gone.
func (s *Store) DeletePod(uid types.UID) {
	s.mu.Lock()
	last, present := s.pods[uid]
	delete(s.pods, uid)
	if present {
		s.keepDeparted(last)
	}
	s.mu.Unlock()
	if present {
		s.announcePod(last.pod)
	}
}

func (s *Store) announcePod(pod *v1.Pod) {
	for _, l := range s.listeners {
		l.podChanged(nameOf(pod))
	}
}

func (s *Store) announceNode() {
	for _, l := range s.listeners {
		l.nodeChanged()
	}
}

// Record passes an event on. It never blocks.
func (s *Store) Record(event Event) {
	for _, l := range s.listeners {
		l.record(event)
	}
}

func (s *Store) entry(uid types.UID) entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[uid]
}

// Pods returns the pods by namespace, name and age. The caller must not change them.
func (s *Store) Pods() []*v1.Pod {
	s.mu.Lock()
	pods := make([]*v1.Pod, 0, len(s.pods))
	for _, e := range s.pods {
		pods = append(pods, e.pod)
	}
	s.mu.Unlock()
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	return pods
}

// SetHealth records why a part of the node, such as "runtime", does not work, or with nil that it does.
// It reports whether that is news.
func (s *Store) SetHealth(part string, problem error) (changed bool) {
	text := ""
	if problem != nil {
		text = problem.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.problems == nil {
		s.problems = map[string]string{}
	}
	old, known := s.problems[part]
	s.problems[part] = text
	if changed = !known || old != text; changed {
		s.announceNode()
	}
	return changed
}

// check is how a part of the node is doing.
type check struct {
	Name    string `json:"name"`
	Problem string `json:"problem,omitempty"`
}

func (s *Store) checks() (checks []check) {
	problems := s.health()
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		checks = append(checks, check{name, problems[name]})
	}
	return checks
}

func (s *Store) health() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.problems)
}
