package e2e

import (
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

// every is a probe that runs each second, and that a busy machine does not make time out.
func every(handler v1.ProbeHandler) *v1.Probe {
	return &v1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 20, FailureThreshold: 60}
}

// execProbe passes while the file exists in the container.
func execProbe(path string) *v1.Probe {
	return every(v1.ProbeHandler{Exec: task("probe", "--needs="+path).Exec})
}

func unready(pod *v1.Pod) bool { return pod.Status.Phase == v1.PodRunning && !host.IsReady(pod) }

func TestReadinessByEachKindOfProbe(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		probes := map[string]*v1.Probe{
			"exec": execProbe("$(HEALTH_FILE)"),
			"http": every(v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "read?arg=/tmp/healthy", Port: intstr.FromString("web")}}),
			"tcp":  every(v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(9090)}}),
			"grpc": every(v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: 9091, Service: new("app")}}),
		}
		for name, probe := range probes {
			container := webContainer(h, name)
			container.Env = append(container.Env, v1.EnvVar{Name: "HEALTH_FILE", Value: "/tmp/healthy"})
			container.ReadinessProbe, probe.FailureThreshold = probe, 2
			pod := h.Pod(name, container)
			if probe.GRPC != nil {
				program := map[string][]byte{"/grpchealth": []byte(h.Read(host.Program("grpchealth")))}
				image := h.Registry.Push("grpchealth:1", registryv1.Config{Entrypoint: []string{"/grpchealth"}}, program)
				pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: "server", Image: image})
			}
			h.Apply(pod)
		}
		h.AwaitStatus("/pods", "the command exited with code 1", ":8080/read: status 500", ":9090: connect: connection refused", ":9091: NOT_SERVING")
		for _, phase := range []struct {
			healthy string
			holds   func(*v1.Pod) bool
		}{{"yes", host.IsReady}, {"", unready}, {"yes", host.IsReady}} {
			for name := range probes {
				h.Evidence.Ask(name, "healthy", phase.healthy)
			}
			for name := range probes {
				h.AwaitPod(name, phase.holds)
			}
		}
		h.Evidence.Undisturbed("exec", "http", "tcp", "grpc")
	})
}

func TestTheFirstReadinessProbeDoesNotWaitAndARestartFlipsNothing(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		rare := func(name string, delay int32) v1.Container {
			container := webContainer(h, name)
			container.ReadinessProbe = every(v1.ProbeHandler{HTTPGet: httpHook("/read?arg=/tmp/healthy").HTTPGet})
			container.ReadinessProbe.PeriodSeconds, container.ReadinessProbe.InitialDelaySeconds, container.ReadinessProbe.FailureThreshold = 3600, delay, 3
			return container
		}
		h.Apply(h.Pod("app", rare("app", 0)), h.Pod("delayed", rare("delayed", 3600)))
		h.AwaitStatus("/pods", "status 500")
		h.Evidence.Ask("delayed", "healthy", "yes")
		h.Evidence.Ask("app", "healthy", "yes")
		h.AwaitReady("app")

		// One failure is below the threshold, so only a forgotten probe result would show as unready.
		h.Evidence.Ask("app", "healthy", "")
		agent.Crash(func() {})
		host.Equal(h, "ready in the first status", host.IsReady(h.AwaitPod("app", func(*v1.Pod) bool { return true })), true)
		settle(h)
		host.Equal(h, "ready later", host.IsReady(h.AwaitPod("app", func(*v1.Pod) bool { return true })), true)
		h.AwaitPod("delayed", unready)
	})
}

func TestFailedLivenessAndStartupProbesStopTheContainerGracefully(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		sick := withPreStop(h.Container("sick", "run", "--stubborn"), task("preStop"))
		sick.StartupProbe, sick.LivenessProbe = execProbe("/tmp/up"), execProbe("/tmp/healthy")
		sick.LivenessProbe.FailureThreshold, sick.LivenessProbe.TerminationGracePeriodSeconds = 1, new(int64(3))
		hung := h.Container("hung")
		hung.StartupProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: task("probe", "--gated").Exec}, PeriodSeconds: 1, TimeoutSeconds: 2, FailureThreshold: 2}
		h.Apply(withGrace(h.Pod("sick", sick), 3600), withPolicy(h.Pod("hung", hung), v1.RestartPolicyOnFailure))

		// The liveness probe would fail, but waits for the startup probe.
		h.Evidence.AwaitNth("sick.probe done", 3)
		host.Equal(h, "started", *h.AwaitPod("sick", unready).Status.ContainerStatuses[0].Started, false)
		h.Evidence.Ask("sick", "healthy", "yes")
		h.Evidence.Ask("sick", "write", "/tmp/up=")
		h.AwaitReady("sick")
		h.Evidence.Undisturbed("sick")
		fell := time.Now()
		h.Evidence.Ask("sick", "healthy", "")
		inOrder(h, "sick.preStop done", "sick SIGTERM")
		h.Between("the probe's own grace period", fell, h.Evidence.Await("sick gone"), 3*time.Second-host.WitnessLag, 6*time.Second+2*host.Slack)
		h.AwaitStatus("/pods", "stopped, as its liveness probe failed")
		h.Evidence.AwaitNth("sick start", 2)

		// A probe that times out is killed, and a polite exit after a failed probe is still a failure.
		inOrder(h, "hung.probe gone", "hung SIGTERM")
		h.Evidence.AwaitNth("hung start", 2)
		h.AwaitStatus("/pods", "its startup probe failed: no answer within 2s")
	})
}

func TestReadinessGates(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		pod := h.Pod("app")
		pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "example.com/approved"}}
		h.Apply(pod)
		closed := h.AwaitPod("app", func(pod *v1.Pod) bool { return conditionOf(pod, v1.ContainersReady).Status == v1.ConditionTrue })
		host.Equal(h, "reason", conditionOf(closed, v1.PodReady).Reason, "ReadinessGatesNotReady")
		pod.Status.Conditions = []v1.PodCondition{{Type: "example.com/approved", Status: v1.ConditionTrue}}
		run(h, pod)
		h.Evidence.Undisturbed("app")
	})
}

func TestAFrozenRuntimeShowsAtOnceAndFailsNoExecProbe(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		app, clock := h.Container("app"), webContainer(h, "clock")
		app.LivenessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: task("probe").Exec}, PeriodSeconds: 1, TimeoutSeconds: 3, FailureThreshold: 2}
		clock.ReadinessProbe = every(v1.ProbeHandler{HTTPGet: httpHook("/event?arg=tick").HTTPGet})
		run(h, h.Pod("pod", app, clock))
		h.Evidence.Await("app.probe done")
		h.SignalRuntime(syscall.SIGSTOP)
		frozen, ticks := time.Now(), h.Evidence.Count("clock tick")
		h.AwaitStatus("/readyz", "[-]runtime failed: "+h.Runtime+" has not answered")
		h.Between("showing the frozen runtime", frozen, time.Now(), 0, 3*time.Second+host.Slack)
		for _, shown := range []string{berth(h, "pods"), berth(h, "describe", "pod"), h.Status("/page/overview")} {
			h.Contains(shown, "RuntimeUnavailable", "Waiting for the container runtime")
		}
		h.Contains(h.Status("/node"), "AgentReady")
		h.Evidence.AwaitNth("clock tick", ticks+25)
		h.SignalRuntime(syscall.SIGCONT)
		h.AwaitStatus("/readyz", "[+]runtime ok")
		awaitSummary(h, "pod", "is ready")
		h.Evidence.AwaitNth("app.probe done", h.Evidence.Count("app.probe done")+3)
		h.Evidence.Undisturbed("app")
	})
}
