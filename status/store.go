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

// Entry is a pod with its newest status. Its zero value is that of an unknown pod.
type Entry struct {
	Pod     *v1.Pod
	Stage   Stage
	details timeline.Details
}

// Listener hears of changes after they are made. It must neither block nor call the Store.
type Listener interface {
	PodChanged(name types.NamespacedName)
	NodeChanged()
	EventRecorded(event Event)
}

// Store keeps the newest status of each pod and of the node's parts. Its zero value is ready to use.
type Store struct {
	// listeners are added before anything runs.
	listeners []Listener

	mu        sync.Mutex
	pods      map[types.UID]Entry
	departed  []account
	leftovers map[types.UID]string
	// problems has an entry for each part that has reported. It is "" for a healthy one.
	problems map[string]string
	pressure map[v1.NodeConditionType]v1.NodeCondition
}

// NameOf is the key of a pod on the API server.
func NameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// Subscribe must be called before the Store is used.
func (s *Store) Subscribe(listener Listener) { s.listeners = append(s.listeners, listener) }

// SetPod publishes a pod with its status. The caller must not change it afterwards.
func (s *Store) SetPod(pod *v1.Pod, stage Stage, details timeline.Details) {
	s.mu.Lock()
	if s.pods == nil {
		s.pods = map[types.UID]Entry{}
	}
	s.pods[pod.UID] = Entry{Pod: pod, Stage: stage, details: details}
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
		s.announcePod(last.Pod)
	}
}

func (s *Store) announcePod(pod *v1.Pod) {
	for _, l := range s.listeners {
		l.PodChanged(NameOf(pod))
	}
}

func (s *Store) announceNode() {
	for _, l := range s.listeners {
		l.NodeChanged()
	}
}

// Record passes an event on. It never blocks.
func (s *Store) Record(event Event) {
	for _, l := range s.listeners {
		l.EventRecorded(event)
	}
}

// Entry finds a pod.
func (s *Store) Entry(uid types.UID) Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[uid]
}

// Pods returns the pods by namespace, name and age. The caller must not change them.
func (s *Store) Pods() []*v1.Pod {
	s.mu.Lock()
	pods := make([]*v1.Pod, 0, len(s.pods))
	for _, e := range s.pods {
		pods = append(pods, e.Pod)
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

// Check is how a part of the node is doing.
type Check struct {
	Name    string `json:"name"`
	Problem string `json:"problem,omitempty"`
}

// Checks lists the node's parts by name.
func (s *Store) Checks() (checks []Check) {
	problems := s.Health()
	for _, name := range slices.Sorted(maps.Keys(problems)) {
		checks = append(checks, Check{name, problems[name]})
	}
	return checks
}

func (s *Store) Health() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.problems)
}
