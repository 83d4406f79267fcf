package containerspec

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/moby/sys/signal"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/hooks"
	"berth/runtime"
)

// PodLabels are those of a pod's sandbox and containers.
func (n Node) PodLabels(pod *v1.Pod, owner runtime.Owner, started time.Time) runtime.PodLabels {
	labels := runtime.PodLabels{
		Owner:         owner,
		Source:        desired.SourceOf(pod),
		Namespace:     pod.Namespace,
		Name:          pod.Name,
		UID:           pod.UID,
		Started:       started,
		HostNetwork:   pod.Spec.HostNetwork,
		HostIPC:       pod.Spec.HostIPC,
		UserNamespace: !ptr.Deref(pod.Spec.HostUsers, true),
		SELinuxLevel:  n.seLinuxLevel(pod),
		Reservation:   admission.ReservationOf(pod),
	}
	switch {
	case pod.Spec.HostPID:
		labels.PIDMode = runtime.PIDsOfNode
	case ptr.Deref(pod.Spec.ShareProcessNamespace, false):
		labels.PIDMode = runtime.PIDsOfPod
	}
	return labels
}

// InitPosition counts from 1, and is 0 for a regular container.
func InitPosition(pod *v1.Pod, container *v1.Container) int {
	return 1 + slices.IndexFunc(pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == container.Name })
}

// StopRules copies from the spec all that it takes to stop a container. From then on only its labels count.
func StopRules(pod *v1.Pod, container *v1.Container, image runtime.Image) (runtime.StopRules, error) {
	rules := runtime.StopRules{GracePeriod: podspec.Seconds(*pod.Spec.TerminationGracePeriodSeconds), Signal: syscall.SIGTERM}
	if podspec.IsSidecar(container) {
		rules.Sidecar = InitPosition(pod, container)
	}
	signalName := image.StopSignal
	if container.Lifecycle != nil {
		rules.PreStop = hooks.Resolve(container, container.Lifecycle.PreStop)
		if container.Lifecycle.StopSignal != nil {
			signalName = string(*container.Lifecycle.StopSignal)
		}
	}
	if signalName == "" {
		return rules, nil
	}
	parsed, err := signal.ParseSignal(signalName)
	if err != nil {
		return rules, fmt.Errorf("the image's STOPSIGNAL %q is not a signal; set lifecycle.stopSignal", signalName)
	}
	rules.Signal = parsed
	return rules, nil
}
