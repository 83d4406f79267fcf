package checkpoint

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
	"berth/internal/statefile"
)

func (s *Store) keptSpecFile() statefile.File[*v1.Pod] {
	return statefile.File[*v1.Pod]{Path: s.folder.KeptSpecPath()}
}

// SaveKeptSpec stores a pod that its source no longer has, so that it is still restarted and probed after a restart of the agent.
func (s *Store) SaveKeptSpec(pod *v1.Pod) error {
	if err := s.keptSpecFile().Save(pod); err != nil {
		return fmt.Errorf("writing the kept spec: %w", err)
	}
	return nil
}

// LoadKeptSpec returns nil if none is stored.
func (s *Store) LoadKeptSpec() (*v1.Pod, error) {
	pod, _, err := s.keptSpecFile().Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kept spec: %w", err)
	}
	if pod != nil {
		podspec.SetDefaults(pod)
	}
	return pod, nil
}
