package e2e

import (
	"os"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestAnotherRuntimeIsRefusedWhileTheFirstHasPods(t *testing.T) {
	// The host has both daemons, as every machine with Docker does.
	host.On(t, host.Docker, func(h *host.Host) {
		h.Apply(h.Pod("app"))
		program, choice := host.Program("berth-agent"), host.RootDir+"/runtime.json"
		for round, runtimes := range [][2]string{{host.Containerd, host.Docker}, {host.Docker, host.Containerd}} {
			first, other := "--runtime="+runtimes[0], append(h.AgentFlags(), "--runtime="+runtimes[1])
			agent := h.StartAgent(first)
			h.Evidence.AwaitNth("app start", round+1)
			h.AwaitReady("app")
			agent.Stop(syscall.SIGTERM)
			for _, meanwhile := range []string{"true", "rm " + choice} {
				h.Shell(meanwhile)
				refused := h.Start(program, other...)
				h.Eventually(func() error { return host.Missing(refused.Output(), "the node's pods are on another runtime") })
				host.Equal(h, "exit code", refused.Wait(), 2)
				h.Contains(refused.Output(), runtimes[0]+" at ", "default/app-test-host", "berth-agent reset")
			}
			report, _ := h.Try(program, append([]string{"doctor"}, other...)...)
			h.Contains(report, "the node's pods are on another runtime")
			h.Run(program, append([]string{"reset"}, other...)...)
			h.Evidence.Expect(round+1, "app start", "app SIGTERM")
		}

		// Containers outlive their daemon.
		agent := h.StartAgent()
		h.Evidence.AwaitNth("app start", 3)
		agent.Stop(syscall.SIGTERM)
		h.StopRuntime(syscall.SIGKILL)
		agent = h.StartAgent("--runtime=containerd")
		h.AwaitStatus("/readyz", "may still run on docker", choice)
		h.StartRuntime()
		host.Equal(h, "exit code once it is back", agent.Wait(), 2)
		h.Run(program, append([]string{"halt"}, append(h.AgentFlags(), "--runtime=containerd")...)...)
		h.Evidence.Expect(3, "app start", "app SIGTERM")
	})
}

func TestNoPodStartsUntilTheRuntimeIsStored(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		// A folder in the place of its draft makes the save fail.
		obstacle := host.RootDir + "/runtime.json.new"
		h.Write(obstacle+"/file", "")
		h.StartAgent()
		h.Apply(h.Pod("app"))
		h.AwaitStatus("/pods", "storing which runtime the node uses")
		h.Must(os.RemoveAll(obstacle))
		h.AwaitReady("app")
		h.Contains(h.Read(host.RootDir+"/runtime.json"), host.ContainerdSocket)
	})
}

func TestWorkThatIsDoneIsNotDoneAgainAfterItsContainersArePruned(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, withPolicy(withScratch(h.Pod("done"), v1.Volume{Name: "scratch"}), v1.RestartPolicyNever), withPolicy(h.Pod("unseen"), v1.RestartPolicyNever),
			withPolicy(h.Pod("pair", h.Container("finished"), h.Container("failing")), v1.RestartPolicyOnFailure))
		h.Evidence.Ask("done", "write", "/scratch/note=kept")
		h.Evidence.Exit("done", 0)
		h.Evidence.Exit("finished", 0)
		before := h.AwaitPod("done", host.InPhase(v1.PodSucceeded))
		// The statuses may be in the order of their names.
		h.AwaitPod("pair", func(pod *v1.Pod) bool {
			return pod.Status.ContainerStatuses[0].State.Terminated != nil || pod.Status.ContainerStatuses[1].State.Terminated != nil
		})
		agent.Crash(func() {
			h.Evidence.Exit("unseen", 0)
			h.Evidence.Exit("failing", 1)
			for id, labels := range h.Containers() {
				if labels["io.kubernetes.container.name"] != "" {
					h.ForceRemove(id)
				}
			}
		})
		after := h.AwaitPod("done", host.InPhase(v1.PodSucceeded))
		host.Equal(h, "the finished pod's containers", host.JSON(h, after.Status.ContainerStatuses), host.JSON(h, before.Status.ContainerStatuses))
		host.Equal(h, "an end that nobody saw", h.AwaitPod("unseen", host.InPhase(v1.PodFailed)).Status.ContainerStatuses[0].State.Terminated.Reason, "ContainerStatusUnknown")
		h.Evidence.AwaitNth("failing start", 2)
		agent.Crash(func() {})
		settle(h)
		h.Evidence.Expect(1, "done start", "unseen start", "finished start")

		berth(h, "restart", "done")
		h.Evidence.AwaitNth("done start", 2)
		host.Equal(h, "the emptyDir of a pod that is run again", h.Evidence.Ask("done", "read", "/scratch/note"), "kept")
		h.Delete("done", "unseen", "pair")
		h.AwaitClean()
	})
}

func TestAPrunedInitContainerStaysDone(t *testing.T) {
	host.On(t, host.Docker, func(h *host.Host) {
		agent := h.StartAgent()
		pod := h.Pod("app")
		pod.Spec.InitContainers = []v1.Container{h.Container("setup", "task")}
		run(h, pod)
		before := h.AwaitReady("app").Status.InitContainerStatuses
		agent.Crash(func() { h.Run("docker", "container", "prune", "--force") })
		host.Equal(h, "its status", host.JSON(h, h.AwaitReady("app").Status.InitContainerStatuses), host.JSON(h, before))
		h.Evidence.Expect(1, "setup.task start")
	})
}
