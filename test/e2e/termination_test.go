package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

func httpHook(path string) *v1.LifecycleHandler {
	return &v1.LifecycleHandler{HTTPGet: &v1.HTTPGetAction{Path: path, Port: intstr.FromString("web")}}
}

func webContainer(h *host.Host, name string, args ...string) v1.Container {
	container := h.Container(name, append([]string{"run", "--port=8080"}, args...)...)
	container.Ports = []v1.ContainerPort{{Name: "web", ContainerPort: 8080}}
	return container
}

func TestEachKindOfHookComesBeforeTheSignal(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		get := httpHook("/event?arg=drain")
		get.HTTPGet.HTTPHeaders = []v1.HTTPHeader{{Name: "X-Suffix", Value: "ed"}}
		run(h, h.Pod("pod",
			withPreStop(h.Container("exec"), task("preStop", "--gated")),
			withPreStop(webContainer(h, "http"), get),
			withPreStop(h.Container("sleep"), &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 2}}),
			withPreStop(h.Container("failing"), task("preStop", "--code=1")),
			withPreStop(h.Container("missing"), &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"/no-such-program"}}}),
			h.Container("bare"),
		))
		removed := time.Now()
		h.Delete("pod")

		// All this happens while the first container's hook still runs: containers stop in parallel.
		inOrder(h, "http drained", "http SIGTERM", "http gone")
		inOrder(h, "failing.preStop done", "failing SIGTERM")
		h.Between("the sleep hook", removed, h.Evidence.Await("sleep SIGTERM"), 2*time.Second, 3*time.Second+host.Slack)
		h.Evidence.Await("missing SIGTERM")
		h.Evidence.Await("bare SIGTERM")
		h.Evidence.Expect(0, "exec SIGTERM")

		pod := h.AwaitPod("pod", hasReason("Terminating"))
		h.Contains(pod.Status.Message, "container exec runs its preStop hook")
		host.Equal(h, "default grace period", *pod.DeletionGracePeriodSeconds, 30)
		host.Equal(h, "ready", host.IsReady(pod), false)
		host.Equal(h, "the network outlasts the hook", h.Evidence.Ask("exec", "get", "http://"+gatewayServer(h)), "gateway")

		h.Evidence.Open("exec.preStop")
		inOrder(h, "exec.preStop done", "exec SIGTERM", "exec gone")
		h.AwaitGone("pod")
		h.AwaitClean()
		h.Evidence.Expect(1, "exec.preStop start", "exec SIGTERM", "http drained", "failing.preStop start")
	})
}

func TestTheStopSignalIsThePodsOrTheImagesOrSIGTERM(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		image, pod := h.Container("image"), h.Container("pod")
		image.Image = h.Registry.Push("quits:1", registryv1.Config{StopSignal: "SIGQUIT"}, nil)
		pod.Image, pod.Lifecycle = image.Image, &v1.Lifecycle{StopSignal: new(v1.SIGUSR1)}
		run(h, h.Pod("signals", image, pod, h.Container("plain")))
		h.Delete("signals")
		for _, event := range []string{"image SIGQUIT", "pod SIGUSR1", "plain SIGTERM"} {
			h.Evidence.Await(event)
		}
		h.AwaitGone("signals")
		h.Evidence.Expect(0, "image SIGTERM", "pod SIGQUIT", "pod SIGTERM")
	})
}

func TestOneDeadlineCoversHookAndSignal(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		run(h, withGrace(h.Pod("pod",
			h.Container("stubborn", "run", "--stubborn"),
			withPreStop(h.Container("slow", "run", "--stubborn"), &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 3}}),
			withPreStop(h.Container("late", "run", "--stubborn"), &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 5}}),
			withPreStop(h.Container("hung", "run", "--stubborn"), task("preStop", "--gated")),
			withPreStop(webContainer(h, "hung-http", "--stubborn"), httpHook("/event?arg=hook&hang=1")),
		), 6))
		removed := time.Now()
		h.Delete("pod")
		const grace = 6 * time.Second
		for _, name := range []string{"stubborn", "slow"} {
			h.Between("killing "+name, removed, h.Evidence.Await(name+" gone"), grace, grace+host.Slack+time.Second/2)
		}
		for _, name := range []string{"hung", "hung-http"} {
			h.Between("cutting off the hook of "+name, removed, h.Evidence.Await(name+" SIGTERM"), grace, grace+host.Slack)
		}
		for _, name := range []string{"late", "hung", "hung-http"} {
			h.Between("signal to kill of "+name, h.Evidence.Await(name+" SIGTERM"), h.Evidence.Await(name+" gone"), 2*time.Second-host.WitnessLag, 2*time.Second+host.Slack)
		}
		h.AwaitClean()
		h.Evidence.Expect(1, "stubborn SIGTERM", "hung SIGTERM", "hung.preStop start", "hung-http hook")
	})
}

func TestAPeriodOfZeroKillsAtOnce(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		run(h, withGrace(h.Pod("app", withPreStop(h.Container("app", "run", "--stubborn"), task("preStop"))), 0))
		removed := time.Now()
		h.Delete("app")
		h.Between("the kill", removed, h.Evidence.Await("app gone"), 0, host.Slack)
		h.AwaitClean()
		h.Evidence.Expect(0, "app.preStop start", "app SIGTERM")
	})
}

func TestAnExitCancelsTheHookAndAnExitedContainerNeedsNone(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		run(h, withPolicy(withGrace(h.Pod("pod",
			withPreStop(h.Container("sleeper"), &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 3000}}),
			withPreStop(h.Container("hooked"), task("preStop", "--gated")),
			withPreStop(h.Container("finished"), task("preStop")),
		), 3600), v1.RestartPolicyNever))
		h.Evidence.Exit("finished", 0)
		h.Delete("pod")
		h.Evidence.Await("hooked.preStop start")
		h.Evidence.Exit("hooked", 0)
		h.Evidence.Exit("sleeper", 0)
		h.AwaitGone("pod")
		h.AwaitClean()
		h.Evidence.Expect(0, "finished.preStop start")
	})
}

func TestPostStartHoldsUpThePodAndItsFailureStopsTheContainer(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		first, failing := h.Container("first"), h.Container("failing")
		first.Lifecycle = &v1.Lifecycle{PostStart: task("postStart", "--gated")}
		failing.Lifecycle = &v1.Lifecycle{PostStart: task("postStart", "--gated", "--code=3"), PreStop: task("preStop")}
		h.Apply(h.Pod("ordered", first, h.Container("second")), withPolicy(h.Pod("failing", failing), v1.RestartPolicyNever))

		h.Evidence.Await("first.postStart start")
		h.Evidence.Await("failing start")
		h.Evidence.Open("failing.postStart")
		inOrder(h, "failing.postStart done", "failing.preStop done", "failing SIGTERM")
		ended := h.AwaitPod("failing", func(pod *v1.Pod) bool { return pod.Status.ContainerStatuses[0].State.Terminated != nil })
		h.Contains(ended.Status.ContainerStatuses[0].State.Terminated.Message, "postStart hook failed", "code 3")

		agent.Crash(func() {})
		h.AwaitStatus("/pods", "running its postStart hook", "waiting for container first")
		h.Evidence.Open("first.postStart")
		inOrder(h, "first.postStart done", "second start")
		h.AwaitReady("ordered")
		h.Evidence.Expect(1, "first.postStart start", "failing start")
	})
}

func TestLabelsAloneStopAPodThatWasRemovedWhileTheAgentWasDown(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		// Three times containerd's limit for one label.
		long := task("preStop", "--say="+strings.Repeat("ü", 6000))
		exec, http := withPreStop(h.Container("exec", "run", "--stubborn"), long), withPreStop(webContainer(h, "http"), httpHook("/event?arg=drain"))
		exec.Env = append(exec.Env, v1.EnvVar{Name: "PASSWORD", Value: "hunter2"})
		http.Ports[0].HostPort = 8080
		run(h, withGrace(h.Pod("pod", exec, http), 4))
		pod := h.AwaitReady("pod")
		containers := h.Containers()
		labels := containers[containerID(pod.Status.ContainerStatuses[1])]
		for key, want := range map[string]string{
			"io.kubernetes.pod.name": "pod-" + host.NodeName, "io.kubernetes.pod.namespace": "default", "io.kubernetes.pod.uid": string(pod.UID),
			"io.kubernetes.container.name": "http", "io.kubernetes.pod.terminationGracePeriod": "4",
			"io.kubernetes.container.preStopHandler": `{"httpGet":{"path":"/event?arg=drain","port":8080,"scheme":"HTTP"}}`,
			"io.berth.owner.node":                    host.NodeName, "io.berth.source": "file", "io.berth.format": "1",
		} {
			host.Equal(h, key, labels[key], want)
		}
		h.Lacks(host.JSON(h, containers), "hunter2")
		host.Equal(h, "containers, with Docker's sandbox", len(containers), map[string]int{host.Containerd: 2, host.Docker: 3}[h.Runtime])

		var restart time.Time
		agent.Crash(func() {
			h.Delete("pod")
			h.Must(os.RemoveAll(host.RootDir))
			restart = time.Now()
		})
		inOrder(h, "exec.preStop done", "exec SIGTERM")
		inOrder(h, "http drain", "http SIGTERM")
		h.Between("the grace period", restart, h.Evidence.Await("exec gone"), 4*time.Second, 5*time.Second+host.Slack)
		h.AwaitClean()
	})
}

func TestAnAgentKilledInMidTerminationKeepsTheDeadlineAndRepeatsNoHook(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		stubborn := func(name string, hook *v1.LifecycleHandler) v1.Container {
			return withPreStop(h.Container(name, "run", "--stubborn"), hook)
		}
		run(h, withGrace(h.Pod("pod",
			stubborn("before", task("preStop")), stubborn("during", task("preStop", "--gated")), stubborn("after", task("preStop", "--gated")),
			withPreStop(webContainer(h, "http", "--stubborn"), httpHook("/event?arg=drain")),
			stubborn("clock", &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 5}}),
		), 15))
		removed := time.Now()
		h.Delete("pod")
		h.Evidence.Await("clock SIGTERM")
		h.AwaitStatus("/pods", "clock has its stop signal", "before has its stop signal", "http has its stop signal")

		agent.Crash(func() {
			h.Evidence.Open("during.preStop")
			h.Evidence.Await("during.preStop gone")
		})
		h.Evidence.Await("during SIGTERM")
		h.Evidence.Expect(0, "after SIGTERM")
		h.Evidence.Open("after.preStop")
		for _, name := range []string{"before", "during", "after", "http", "clock"} {
			h.Between("killing "+name, removed, h.Evidence.Await(name+" gone"), 15*time.Second, 16*time.Second+host.Slack)
			h.Evidence.Expect(1, name+" SIGTERM")
		}
		h.Evidence.Expect(1, "before.preStop start", "during.preStop start", "after.preStop start", "http drain")
		h.AwaitClean()
	})
}

func TestAPodThatReturnsWhileItStopsStartsAfresh(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		pod := h.Pod("app", withPreStop(h.Container("app"), task("preStop", "--gated")))
		run(h, pod)
		h.Delete("app")
		h.Evidence.Await("app.preStop start")
		agent.Crash(func() { h.Apply(pod) })
		h.AwaitPod("app", hasReason("Terminating"))
		h.Evidence.Open("app.preStop")
		host.Equal(h, "the new one follows the old", h.Evidence.AwaitNth("app start", 2).After(h.Evidence.Await("app gone")), true)
		h.AwaitPod("app", restarted(0))
	})
}

func TestResetStopsPodsGracefullyAndRemovesTheNetwork(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("app", withPreStop(h.Container("app"), task("preStop"))))
		agent.Stop(syscall.SIGTERM)
		h.Run(host.Program("berth-agent"), append([]string{"reset"}, h.AgentFlags()...)...)
		inOrder(h, "app.preStop done", "app SIGTERM")
		h.AwaitClean()
		h.Lacks(h.Shell("ip -o link; iptables-save"), "berth")
	})
}
