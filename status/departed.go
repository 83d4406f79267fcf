package status

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/timeline"
)

// maxDeparted is how many pods can still be described after they have gone.
const maxDeparted = 20

// describedPod is a pod with its details.
type describedPod struct {
	pod     *v1.Pod
	details timeline.Details
	gone    bool
	// runtimeStalled means that the status may be out of date.
	runtimeStalled bool
	// leftover says why the folder of a pod that is gone stays.
	leftover error
}

// SetLeftover records why a removed pod's folder stays, or with nil that it has gone too.
func (s *Store) SetLeftover(uid types.UID, problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if problem == nil {
		delete(s.leftovers, uid)
		return
	}
	if s.leftovers == nil {
		s.leftovers = map[types.UID]error{}
	}
	s.leftovers[uid] = problem
}

// keepDeparted needs the lock.
func (s *Store) keepDeparted(last Entry) {
	s.departed = append(s.departed, describedPod{pod: last.Pod, details: last.details, gone: true})
	s.departed = slices.Delete(s.departed, 0, max(len(s.departed)-maxDeparted, 0))
}

// described lists the pods as Pods does, and then those that have gone, the last first.
func (s *Store) described() (described []describedPod) {
	pods := s.Pods()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pod := range pods {
		if e, present := s.pods[pod.UID]; present {
			described = append(described, describedPod{pod: e.Pod, details: e.details, runtimeStalled: s.runtimeStall != nil})
		}
	}
	for _, departed := range slices.Backward(s.departed) {
		departed.leftover = s.leftovers[departed.pod.UID]
		described = append(described, departed)
	}
	return described
}

// LeftoverProblems say why the folders of removed pods stay.
func (s *Store) LeftoverProblems() (problems []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, problem := range s.leftovers {
		problems = append(problems, timeline.Line(problem.Error()))
	}
	slices.Sort(problems)
	return problems
}
