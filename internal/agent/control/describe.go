package control

import (
	"fmt"
	"strings"

	"berth/status"
)

// describe also finds a pod that has lately gone.
func (s Server) describe(target Target) (*status.Description, error) {
	switch found := s.Store.Describe(target.qualified()); {
	case len(found) == 0:
		return nil, errNoPod(target)
	case len(found) > 1:
		return nil, errAmbiguous(target, found[0].Namespace, found[1].Namespace)
	default:
		return &found[0], nil
	}
}

func (t Target) qualified() (namespace, name string) {
	if namespace, name, qualified := strings.Cut(t.Pod, "/"); qualified {
		return namespace, name
	}
	return t.Namespace, t.Pod
}

func errNoPod(target Target) error {
	_, name := target.qualified()
	return fmt.Errorf("there is no pod %s; berth-agent pods lists them", name)
}

func errAmbiguous(target Target, first, second string) error {
	return fmt.Errorf("there is a pod %s in both %s and %s; write NAMESPACE/NAME", target.Pod, first, second)
}
