package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func sidecar(container v1.Container) v1.Container {
	container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	return container
}

func withInit(pod *v1.Pod, containers ...v1.Container) *v1.Pod {
	pod.Spec.InitContainers = containers
	return pod
}

func conditionOf(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return v1.PodCondition{}
}

func TestInitContainersRunInOrderAndOnce(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		h.Apply(
			withInit(h.Pod("app"), h.Container("first"), h.Container("second", "init", "--gated")),
			withPolicy(withInit(h.Pod("doomed"), sidecar(h.Container("proxy")), h.Container("bad", "init", "--gated", "--code=2")), v1.RestartPolicyNever),
		)
		// The reason is the same while the image is pulled.
		h.Eventually(func() error {
			return host.Missing(h.AwaitWaiting("app", "PodInitializing"), "waiting for init container first")
		})
		h.Evidence.Exit("first", 1)
		h.Evidence.AwaitNth("first start", 2)
		h.Evidence.Expect(0, "second.init start")
		h.Evidence.Exit("first", 0)
		h.Evidence.Await("second.init start")
		agent.Crash(func() {})
		pending := h.AwaitPod("app", host.InPhase(v1.PodPending))
		host.Equal(h, "Initialized", conditionOf(pending, v1.PodInitialized).Status, v1.ConditionFalse)
		h.Evidence.Open("second.init")
		inOrder(h, "second.init done", "app start")

		h.Evidence.Exit("app", 1)
		pod := h.AwaitPod("app", restarted(1))
		host.Equal(h, "Initialized", conditionOf(pod, v1.PodInitialized).Status, v1.ConditionTrue)
		first := pod.Status.InitContainerStatuses[0]
		host.Equal(h, "first", fmt.Sprint(first.State.Terminated.Reason, " ", first.RestartCount, " ", first.Ready), "Completed 1 true")
		h.Evidence.Expect(1, "second.init start")

		h.Evidence.Await("proxy start")
		h.Evidence.Open("bad.init")
		h.AwaitPod("doomed", host.InPhase(v1.PodFailed))
		h.Evidence.Await("proxy SIGTERM")
		h.Evidence.Expect(0, "doomed start")
	})
}

func TestSidecarsStartFirstAndStopLastInReverse(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		first := withPreStop(sidecar(h.Container("first")), task("preStop"))
		first.StartupProbe = execProbe("/tmp/up")
		h.Apply(withInit(h.Pod("app", h.Container("app", "run", "--stubborn")), first, sidecar(h.Container("second", "run", "--stubborn"))))
		h.Evidence.Await("first start")
		h.AwaitStatus("/pods", "its startup probe has not passed: the command exited with code 1")
		h.Evidence.Expect(0, "second start")
		h.Evidence.Ask("first", "write", "/tmp/up=")
		h.AwaitReady("app")
		h.Evidence.Await("app start")

		h.Evidence.Exit("second", 0)
		h.Evidence.AwaitNth("second start", 2)
		h.Evidence.Undisturbed("app")

		// The order is on the labels too.
		agent.Crash(func() {
			h.Delete("app")
			h.Run("rm", "-r", host.RootDir)
		})
		h.Evidence.Await("app SIGTERM")
		h.Evidence.Await("first.preStop done")
		h.AwaitStatus("/pods", "first is a sidecar, and waits", "second is a sidecar, and waits")
		h.Evidence.Expect(0, "second SIGTERM")
		h.Evidence.Exit("app", 0)
		h.Evidence.Await("second SIGTERM")
		settle(h)
		h.Evidence.Expect(0, "first SIGTERM")
		h.Evidence.Exit("second", 0)
		h.Evidence.Await("first SIGTERM")
		h.AwaitClean()
	})
}

func TestSidecarsShareTheDeadlineAndEndWithTheJob(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		run(h,
			withGrace(withInit(h.Pod("slow", h.Container("slow", "run", "--stubborn")), sidecar(h.Container("last", "run", "--stubborn"))), 3),
			withPolicy(withInit(h.Pod("job"), sidecar(h.Container("helper", "run", "--code=143"))), v1.RestartPolicyNever),
		)
		h.Evidence.Await("last start")
		h.Evidence.Await("helper start")
		removed := time.Now()
		h.Delete("slow")
		h.Evidence.Exit("job", 0)
		h.Evidence.Await("helper SIGTERM")
		h.AwaitPod("job", host.InPhase(v1.PodSucceeded))
		h.Between("the sidecar's signal", removed, h.Evidence.Await("last SIGTERM"), 3*time.Second, 3*time.Second+host.Slack)
		h.Between("the sidecar's kill", removed, h.Evidence.Await("last gone"), 5*time.Second, 6*time.Second+host.Slack)
	})
}

func TestActiveDeadline(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		pod := h.Pod("app", withPreStop(h.Container("app"), task("preStop")))
		pod.Spec.ActiveDeadlineSeconds = new(int64(10))
		applied := time.Now()
		run(h, pod)
		agent.Crash(func() {})
		h.Between("the deadline", applied, h.Evidence.Await("app.preStop start"), 10*time.Second, 11*time.Second+host.Slack)
		host.Equal(h, "reason", h.AwaitPod("app", host.InPhase(v1.PodFailed)).Status.Reason, "DeadlineExceeded")
		agent.Crash(func() { h.Run("rm", "-r", host.RootDir) })
		h.AwaitPod("app", host.InPhase(v1.PodFailed))
		h.Evidence.Expect(1, "app start")
	})
}

func TestTerminationMessages(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		file, logs := h.Container("file"), h.Container("logs", "fail", "--code=1", "--say="+strings.Repeat("noise\n", 100)+"last words")
		file.TerminationMessagePath, file.SecurityContext = "/tmp/why", &v1.SecurityContext{RunAsUser: new(int64(1000))}
		logs.TerminationMessagePolicy = v1.TerminationMessageFallbackToLogsOnError
		h.Apply(h.Pod("file", file), withPolicy(h.Pod("logs", logs), v1.RestartPolicyNever))
		h.Evidence.Ask("file", "write", "/tmp/why=out of widgets")
		h.Evidence.Exit("file", 1)
		host.Equal(h, "from the file", h.AwaitPod("file", restarted(1)).Status.ContainerStatuses[0].LastTerminationState.Terminated.Message, "out of widgets")
		h.Lacks(host.JSON(h, h.Containers()), "widgets")
		h.AwaitPod("logs", func(pod *v1.Pod) bool {
			ended := pod.Status.ContainerStatuses[0].State.Terminated
			return ended != nil && ended.Message == strings.Repeat("noise\n", 79)+"last words"
		})
	})
}
