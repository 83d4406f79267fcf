package lifecycle

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/mailbox"
)

// debugSessions are the containers that berth-agent debug has asked for in one pod. Any goroutine may use it.
type debugSessions struct {
	changed mailbox.Signal

	mu sync.Mutex
	// containers is replaced and never changed.
	containers []v1.EphemeralContainer
}

func (d *debugSessions) add(container v1.EphemeralContainer) (remove func()) {
	d.replace(func(containers []v1.EphemeralContainer) []v1.EphemeralContainer { return append(containers, container) })
	return func() {
		d.replace(func(containers []v1.EphemeralContainer) []v1.EphemeralContainer {
			return slices.DeleteFunc(containers, func(other v1.EphemeralContainer) bool { return other.Name == container.Name })
		})
	}
}

func (d *debugSessions) replace(change func([]v1.EphemeralContainer) []v1.EphemeralContainer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.containers = change(slices.Clone(d.containers))
	d.changed.Notify()
}

// addTo returns the pod with those containers, and their names.
func (d *debugSessions) addTo(pod *v1.Pod) (*v1.Pod, sets.Set[string]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if pod == nil || len(d.containers) == 0 {
		return pod, nil
	}
	extended, names := *pod, sets.New[string]()
	extended.Spec.EphemeralContainers = slices.Concat(pod.Spec.EphemeralContainers, d.containers)
	for _, container := range d.containers {
		names.Insert(container.Name)
	}
	return &extended, names
}
