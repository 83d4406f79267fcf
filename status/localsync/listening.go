package localsync

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/localplane"
	"berth/internal/controller/endpoints"
	"berth/internal/controller/workload"
	"berth/status"
)

const (
	// listenTimeout ends the wait for a pod that a Service selects, and that never listens.
	listenTimeout = 30 * time.Second
	// The kernel tells nobody of a new listener. The time between two looks is a tenth of the wait so far, within these.
	quickestLook, slowestLook = 10 * time.Millisecond, 500 * time.Millisecond
	// ReasonNotListening is that of the Ready condition during the wait.
	ReasonNotListening = "NotListening"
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
	ready := v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if waited := time.Since(lastStart(pod)); waited >= 0 && waited < listenTimeout && !mayListen(local.PIDs(), ports) {
		ready = v1.PodCondition{Type: v1.PodReady, Status: v1.ConditionFalse, Reason: ReasonNotListening, Message: fmt.Sprintf("it does not listen on port %d yet", ports[0])}
		time.AfterFunc(min(max(waited/10, quickestLook), slowestLook), func() { s.enqueue(stored.UID) })
	}
	changed := *pod
	changed.Status.Conditions = slices.Clone(pod.Status.Conditions)
	changed.Status.Conditions[slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady })] = ready
	return &changed
}

// targetPorts leaves out headless Services, which often have a port only for form's sake.
func (s *Syncer) targetPorts(pod *v1.Pod) (ports []int32) {
	for _, service := range s.objects.State.ServicesOf(pod) {
		for _, port := range service.Spec.Ports {
			if target := endpoints.TargetOf(port, pod); target != 0 && port.Protocol == v1.ProtocolTCP && service.Spec.ClusterIP != v1.ClusterIPNone {
				ports = append(ports, target)
			}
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

// mayListen is true if it cannot tell, unless that is because the container has exited.
func mayListen(pids []int, ports []int32) bool {
	if len(pids) == 0 {
		return true
	}
	sockets, err := listeners.ListTCPBeside(pids[0])
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(sockets, func(socket listeners.Socket) bool {
		return !socket.Address.Addr().IsLoopback() && slices.Contains(ports, int32(socket.Address.Port()))
	})
}
