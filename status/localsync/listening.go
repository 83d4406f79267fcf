package localsync

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/localplane"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/workload"
	"berth/status"
)

const (
	// listenTimeout ends the wait for a pod that a Service selects and that never listens, unless it would replace one that does.
	listenTimeout = 30 * time.Second
	// The kernel tells nobody of a new listener. The time between two looks is a tenth of the wait so far, within these.
	quickestLook, slowestLook = 10 * time.Millisecond, 2 * time.Second
	// ReasonNotListening is that of the Ready condition during the wait, and ReasonStillNotListening past the timeout.
	ReasonNotListening      = "NotListening"
	ReasonStillNotListening = "StillNotListening"
)

// onceListening returns the node's pod, which does not get ready before it can take a Service's connections.
// Without a probe, a pod is ready as its program starts, and a rollout would lose the requests until that has opened its port.
func (s *Syncer) onceListening(stored *v1.Pod, local status.Entry) *v1.Pod {
	pod := local.Pod
	if !workload.Ready(pod) || workload.Ready(stored) || localplane.HasReadinessProbe(&pod.Spec) {
		return pod
	}
	ports := s.targetPorts(stored)
	if len(ports) == 0 {
		return pod
	}
	ready := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse}
	// A clock that was set back must not prolong the wait.
	waited := time.Since(lastStart(pod)).Abs()
	switch late := waited >= listenTimeout; {
	case MayListen(local, ports), late && !s.siblingListens(stored):
		ready.Status, ready.LastTransitionTime = v1.ConditionTrue, metav1.Now()
	case late:
		ready.Reason = ReasonStillNotListening
		ready.Message = fmt.Sprintf("it does not listen on port %d, to which its Service leads; have it listen there, and not only on localhost", ports[0])
	default:
		ready.Reason, ready.Message = ReasonNotListening, fmt.Sprintf("it does not listen on port %d yet", ports[0])
	}
	if ready.Status == v1.ConditionFalse {
		s.enqueueAfter(stored.UID, min(max(waited/10, quickestLook), slowestLook))
	}
	changed := *pod
	changed.Status.Conditions = slices.Clone(pod.Status.Conditions)
	changed.Status.Conditions[slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady })] = ready
	return &changed
}

// enqueueAfter keeps one timer for a pod, however often it is looked at meanwhile.
func (s *Syncer) enqueueAfter(uid types.UID, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timed.Has(uid) {
		return
	}
	s.timed.Insert(uid)
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		s.timed.Delete(uid)
		s.mu.Unlock()
		s.enqueue(uid)
	})
}

// siblingListens reports whether another pod of the same workload serves.
func (s *Syncer) siblingListens(pod *v1.Pod) bool {
	return !localplane.IsStandIn(pod) && slices.ContainsFunc(s.objects.State.Pods.InNamespace(pod.Namespace), func(other *v1.Pod) bool {
		return status.OwnerOf(other) == status.OwnerOf(pod) && workload.Active(other) && workload.Ready(other) && MayListen(s.status.Entry(other.UID), s.targetPorts(other))
	})
}

func (s *Syncer) targetPorts(pod *v1.Pod) (ports []int32) {
	for _, service := range s.objects.State.ServicesOf(pod) {
		ports = append(ports, TargetPorts(service, pod)...)
	}
	return ports
}

// TargetPorts are those of TCP. A headless Service has none, as it often has a port only for form's sake.
func TargetPorts(service *v1.Service, pod *v1.Pod) (ports []int32) {
	for _, port := range service.Spec.Ports {
		if target := endpoints.TargetOf(port, pod); target != 0 && port.Protocol == v1.ProtocolTCP && service.Spec.ClusterIP != v1.ClusterIPNone {
			ports = append(ports, target)
		}
	}
	return ports
}

func lastStart(pod *v1.Pod) (last time.Time) {
	for _, container := range pod.Status.ContainerStatuses {
		if running := container.State.Running; running != nil && running.StartedAt.After(last) {
			last = running.StartedAt.Time
		}
	}
	return last
}

// MayListen reports whether a pod listens on one of the ports. It is true if it cannot tell, unless that is because the container has exited.
func MayListen(pod status.Entry, ports []int32) bool {
	processes := pod.Processes()
	if len(processes) == 0 {
		return true
	}
	sockets, err := listeners.ListTCPBeside(processes[0].PID)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(sockets, func(socket listeners.Socket) bool {
		return !socket.Address.Addr().IsLoopback() && slices.Contains(ports, int32(socket.Address.Port()))
	})
}
