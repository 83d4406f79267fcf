package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func podFolder(pod *v1.Pod) string { return host.RootDir + "/pods/berth-" + string(pod.UID) }

func TestARestartedAgentAdoptsItsContainers(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("app"))
		h.Evidence.Exit("app", 5)
		before := h.AwaitPod("app", restarted(1))
		h.Evidence.AwaitNth("app start", 2)

		host.Equal(h, "exit code on SIGTERM", agent.Stop(syscall.SIGTERM), 0)
		for _, meanwhile := range []string{"true", "rm -r " + host.RootDir} {
			agent.Crash(func() { h.Shell(meanwhile) })
			after := h.AwaitPod("app", func(*v1.Pod) bool { return true })
			host.Equal(h, "ready in the first status", host.IsReady(after), true)
			host.Equal(h, "containers", host.JSON(h, after.Status.ContainerStatuses), host.JSON(h, before.Status.ContainerStatuses))
			host.Equal(h, "IP and start time", fmt.Sprint(after.Status.PodIP, after.Status.StartTime), fmt.Sprint(before.Status.PodIP, before.Status.StartTime))
		}
		settle(h)
		h.Evidence.Expect(2, "app start")
		h.Evidence.Expect(0, "app SIGTERM")
	})
}

func TestOutputAndExitsAreKeptWhileTheAgentIsDown(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, withPolicy(h.Pod("app"), v1.RestartPolicyNever))
		agent.Crash(func() {
			// 2 MB, far more than a pipe holds.
			h.Evidence.Ask("app", "print", "1-20000")
			h.Evidence.Exit("app", 6)
		})
		host.Equal(h, "exit code", h.AwaitPod("app", host.InPhase(v1.PodFailed)).Status.ContainerStatuses[0].State.Terminated.ExitCode, 6)
		h.Eventually(func() error {
			return host.Missing(fmt.Sprintf("<%d>", strings.Count(berth(h, "logs", "app"), "line ")), "<20000>")
		})
	})
}

func TestTheAgentWaitsForAnAbsentRuntime(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StopRuntime(syscall.SIGTERM)
		h.Apply(h.Pod("early"), h.Pod("doomed"))
		agent := h.StartAgent()
		h.AwaitStatus("/readyz", "[-]runtime failed", "not ready")
		h.Contains(h.AwaitPod("early", hasReason("RuntimeUnavailable")).Status.Message, "waiting for the container runtime")
		h.StartRuntime()
		run(h, h.Pod("early"), h.Pod("doomed"))

		h.StopRuntime(syscall.SIGKILL)
		h.AwaitPod("early", hasReason("RuntimeUnavailable"))
		host.Equal(h, "the sentence", awaitSummary(h, "early", "runtime").Summary, "Waiting for the container runtime; berth-agent doctor says why.")
		h.AwaitStatus("/readyz", "[-]runtime failed: the container runtime is unavailable ("+h.Runtime+" at /run/", ".sock: connection refused)\n")
		h.Evidence.Exit("early", 1)
		h.Delete("doomed")
		h.Apply(h.Pod("late"))
		h.StartRuntime()
		h.AwaitPod("early", restarted(1))
		h.Evidence.Await("doomed SIGTERM")
		h.AwaitReady("late")
		h.AwaitStatus("/readyz", "[+]runtime ok")
		h.Contains(agent.Output(), "waiting for the container runtime")
	})
}

func TestPodsComeBackAfterThingsAreRemovedBehindTheAgentsBack(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("app", withPreStop(h.Container("app"), task("preStop"))))
		pod := h.AwaitReady("app")
		// The agent must not get to release the container first.
		agent.Signal(syscall.SIGSTOP)
		h.ForceRemove(containerID(pod.Status.ContainerStatuses[0]))
		agent.Signal(syscall.SIGCONT)
		h.AwaitPod("app", restarted(1))
		h.Evidence.AwaitNth("app start", 2)
		h.Lacks(h.Shell(`ls -l "/proc/$1/fd" || true`, fmt.Sprint(agent.PID())), "/containers/app/0/")

		loseSandbox := map[string]string{host.Containerd: `umount "/run/berth/sandboxes/$1/net"`, host.Docker: `docker rm -f "berth_sandbox_$1"`}
		agent.Crash(func() { h.Shell(loseSandbox[h.Runtime], string(pod.UID)) })
		inOrder(h, "app.preStop done", "app SIGTERM")
		again := h.AwaitPod("app", restarted(2))
		host.Equal(h, "addresses in use", h.Shell("cd /var/lib/cni/networks/berth; echo 10.*"), again.Status.PodIP)
	})
}

func TestLeftoversGoButNeverThroughAMount(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent("--sync-frequency=300ms")
		pod := h.Pod("app")
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch"})
		mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		run(h, pod, h.Pod("wiped"))
		scratch := podFolder(h.AwaitReady("app")) + "/volumes/scratch"
		// Both are on one file system, so a look at the device number would not tell the mount.
		h.Write("/var/lib/precious/data", "keep me")
		h.Shell(`mkdir "$1/bound"; mount --bind /var/lib/precious "$1/bound"; ln -s /var/lib/precious "$1/link"; touch "$1/junk"`, scratch)

		agent.Crash(func() {
			h.Delete("app", "wiped")
			// Of this pod only a folder and an address are left, and on containerd a sandbox.
			for id, labels := range h.Containers() {
				if labels["io.kubernetes.pod.name"] == "wiped-"+host.NodeName {
					h.ForceRemove(id)
				}
			}
		})
		h.Eventually(func() error { return host.Missing(agent.Output(), "bound is a mount point") })
		h.AwaitGone("app")
		host.Equal(h, "left in the volume", h.Run("ls", scratch), "bound")
		h.Run("umount", scratch+"/bound")
		h.AwaitClean()
		host.Equal(h, "mounted data", h.Read("/var/lib/precious/data"), "keep me")
	})
}

func TestOtherContainersAreLeftAlone(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Write(h.Dir+"/theirs/app.json", host.JSON(h, h.Pod("theirs")))
		other := h.Start(host.Program("berth-agent"), append(h.AgentFlags(),
			"--root-dir=/var/lib/other", "--hostname-override=other", "--status-addr=127.0.0.1:0", "--pod-manifest-path="+h.Dir+"/theirs/app.json")...)
		h.Evidence.Await("theirs start")
		other.Stop(syscall.SIGTERM)
		if h.Runtime == host.Docker {
			// A container made from a snapshot of one of Berth's has all its labels.
			agent := h.StartAgent()
			run(h, h.Pod("app"))
			h.Shell(`docker commit "$1" snapshot; docker run -d --network=none -e WORKLOAD=copy -v "$2:/evidence" snapshot`,
				containerID(h.AwaitReady("app").Status.ContainerStatuses[0]), h.Evidence.Dir)
			h.Evidence.Await("copy start")
			agent.Stop(syscall.SIGTERM)
			defer h.Evidence.Undisturbed("copy")
		}
		h.Must(os.MkdirAll(host.RootDir+"/pods/not-ours", 0o700))
		h.Run(host.Program("berth-agent"), append([]string{"reset"}, h.AgentFlags()...)...)
		h.Evidence.Undisturbed("theirs")
		h.Run("ip", "link", "show", "berth0")
		h.Run("ls", host.RootDir+"/pods/not-ours")
	})
}
