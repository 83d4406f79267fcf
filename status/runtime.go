package status

import "berth/internal/agent/timeline"

// RuntimeCheck is the runtime's name among the checks.
const RuntimeCheck = "runtime"

// RuntimeWait is every pod's wait while the runtime does not answer. The cause is the node's to tell, once.
func RuntimeWait() timeline.Wait {
	return timeline.Wait{State: timeline.Stuck, What: "waiting for the container runtime", Help: "berth-agent doctor says why"}
}

// SetRuntimeStall records that the runtime is late with an answer, or with nil that it has answered.
// That shows in the checks and descriptions. The Node stays ready, as the runtime may only be busy.
func (s *Store) SetRuntimeStall(problem error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runtimeStall = problem
}

func (s *Store) stall() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runtimeStall
}
