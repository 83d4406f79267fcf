package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Store keeps the newest status of each pod and of the node's parts. Its zero value is ready to use.
type Store struct {
	mu   sync.Mutex
	pods map[types.UID]*v1.Pod
	// problems has an entry for each part that has reported. It is "" for a healthy one.
	problems map[string]string
	pressure map[v1.NodeConditionType]v1.NodeCondition
}

// SetPod publishes a pod with its status. The caller must not change it afterwards.
func (s *Store) SetPod(pod *v1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pods == nil {
		s.pods = map[types.UID]*v1.Pod{}
	}
	s.pods[pod.UID] = pod
}

// DeletePod forgets a pod that is gone.
func (s *Store) DeletePod(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pods, uid)
}

// Pods returns the pods by namespace, name and age. The caller must not change them.
func (s *Store) Pods() []*v1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.pods), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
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
	return !known || old != text
}

func (s *Store) health() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.problems)
}
