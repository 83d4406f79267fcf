package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/timeline"
)

// The reasons in a pod's status that have a meaning beyond display.
const (
	ReasonTerminating = "Terminating"
	ReasonEvicted     = "Evicted"
	ReasonKept        = "Kept"
	// ReasonRuntimeUnavailable goes with RuntimeWait.
	ReasonRuntimeUnavailable = "RuntimeUnavailable"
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

// Event is something that has happened to a pod, or one of its containers, or else to another object.
type Event struct {
	Other                 *v1.ObjectReference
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

// Processes are the main ones of the pod's running containers.
func (e Entry) Processes() []timeline.Process { return e.details.Processes }

// Listener hears of changes after they are made. It must neither block nor call the Store.
type Listener interface {
	PodChanged(pod *v1.Pod)
	NodeChanged()
	EventRecorded(event Event)
}

// Store keeps the newest status of each pod and of the node's parts. Its zero value is ready to use.
type Store struct {
	// listeners is replaced and never changed, so it is read without the lock.
	listeners atomic.Pointer[[]Listener]

	mu        sync.Mutex
	pods      map[types.UID]Entry
	departed  []describedPod
	leftovers map[types.UID]error
	// checks has an entry for each part that has reported.
	checks map[string]Check
	// runtimeStall is nil while the runtime answers in time.
	runtimeStall                      error
	pressure                          map[v1.NodeConditionType]v1.NodeCondition
	deviceCapacity, deviceAllocatable v1.ResourceList
}

// NameOf is the key of a pod among those of its source.
func NameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// Subscribe adds a listener, which hears of the changes from then on.
func (s *Store) Subscribe(listener Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners.Store(new(append(slices.Clip(s.subscribed()), listener)))
}

func (s *Store) subscribed() []Listener { return ptr.Deref(s.listeners.Load(), nil) }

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
	for _, l := range s.subscribed() {
		l.PodChanged(pod)
	}
}

func (s *Store) announceNode() {
	for _, l := range s.subscribed() {
		l.NodeChanged()
	}
}

// Record passes an event on. It never blocks.
func (s *Store) Record(event Event) {
	for _, l := range s.subscribed() {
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
// It reports whether that is a change.
func (s *Store) SetHealth(part string, problem error) (changed bool) {
	return s.setCheck(Check{Name: part}, problem)
}

func (s *Store) setCheck(check Check, problem error) (changed bool) {
	part := check.Name
	check.Healthy = problem == nil
	if problem != nil {
		check.Problem = problem.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checks[part] == check {
		return false
	}
	if s.checks == nil {
		s.checks = map[string]Check{}
	}
	s.checks[part] = check
	s.announceNode()
	return true
}

// Check is how a part of the node is doing.
type Check struct {
	Name    string `json:"name"`
	Healthy bool   `json:"-"`
	Problem string `json:"problem,omitempty"`
	// impairment is set for a part whose failure leaves the node ready.
	impairment Impairment
}

// Checks lists the node's parts by name, for people.
func (s *Store) Checks() []Check {
	checks, stall := s.reportedChecks(), s.stall()
	for i, check := range checks {
		if check.Name == RuntimeCheck && check.Healthy && stall != nil {
			checks[i] = Check{Name: RuntimeCheck, Problem: stall.Error()}
		}
	}
	return checks
}

// reportedChecks are those that the Node's conditions follow.
func (s *Store) reportedChecks() []Check {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.checks), func(a, b Check) int { return cmp.Compare(a.Name, b.Name) })
}
