// Package e2e tests the built agent on real containerd and Docker.
package e2e

import (
	"os"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// inOrder waits for each event, and fails the test unless they first happened in this order.
func inOrder(h *host.Host, events ...string) {
	h.T.Helper()
	for i := 1; i < len(events); i++ {
		if h.Evidence.Await(events[i]).Before(h.Evidence.Await(events[i-1])) {
			h.T.Errorf("%q came before %q", events[i], events[i-1])
		}
	}
}

// task is a hook that runs the workload. Its first argument names its events.
func task(args ...string) *v1.LifecycleHandler {
	return &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: append([]string{"/workload"}, args...)}}
}

func withPreStop(container v1.Container, hook *v1.LifecycleHandler) v1.Container {
	container.Lifecycle = &v1.Lifecycle{PreStop: hook}
	return container
}

func withGrace(pod *v1.Pod, seconds int64) *v1.Pod {
	pod.Spec.TerminationGracePeriodSeconds = &seconds
	return pod
}

func withPolicy(pod *v1.Pod, policy v1.RestartPolicy) *v1.Pod {
	pod.Spec.RestartPolicy = policy
	return pod
}

func containerID(status v1.ContainerStatus) string {
	_, id, _ := strings.Cut(status.ContainerID, "://")
	return id
}

func restarted(times int32) func(*v1.Pod) bool {
	return func(pod *v1.Pod) bool {
		return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == times
	}
}

func hasReason(reason string) func(*v1.Pod) bool {
	return func(pod *v1.Pod) bool { return pod.Status.Reason == reason }
}

// settle takes a pod of its own through a start and a stop, so that the agent has had time to do all it was going to.
func settle(h *host.Host) {
	h.T.Helper()
	h.Apply(h.Pod("canary"))
	h.AwaitReady("canary")
	h.Evidence.AwaitNth("canary start", h.Evidence.Count("canary gone")+1)
	h.Delete("canary")
	h.AwaitGone("canary")
}

// run starts pods and waits until they are ready and each workload has announced itself.
func run(h *host.Host, pods ...*v1.Pod) {
	h.T.Helper()
	h.Apply(pods...)
	for _, pod := range pods {
		h.AwaitReady(pod.Name)
		for _, container := range pod.Spec.Containers {
			h.Evidence.Await(container.Name + " start")
		}
	}
}

// berth runs one of berth-agent's commands, which must succeed.
func berth(h *host.Host, args ...string) string {
	h.T.Helper()
	return h.Run(host.Program("berth-agent"), args...)
}
