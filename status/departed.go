package status

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/timeline"
)

// maxDeparted is how many pods can still be described after they have gone.
const maxDeparted = 20

// account is a pod with its story.
type account struct {
	pod   *v1.Pod
	story timeline.Details
	gone  bool
	// leftover says why the folder of a pod that is gone stays.
	leftover string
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
		s.leftovers = map[types.UID]string{}
	}
	s.leftovers[uid] = timeline.Line(problem.Error())
}

// keepDeparted needs the lock.
func (s *Store) keepDeparted(last Entry) {
	s.departed = append(s.departed, account{pod: last.Pod, story: last.details, gone: true})
	s.departed = slices.Delete(s.departed, 0, max(len(s.departed)-maxDeparted, 0))
}

// accounts lists the pods as Pods does, and then those that have gone, the last first.
func (s *Store) accounts() (accounts []account) {
	pods := s.Pods()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pod := range pods {
		if e, present := s.pods[pod.UID]; present {
			accounts = append(accounts, account{pod: e.Pod, story: e.details})
		}
	}
	for _, departed := range slices.Backward(s.departed) {
		departed.leftover = s.leftovers[departed.pod.UID]
		accounts = append(accounts, departed)
	}
	return accounts
}

// LeftoverProblems say why the folders of removed pods stay.
func (s *Store) LeftoverProblems() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Values(s.leftovers))
}
