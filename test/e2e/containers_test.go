package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/test/framework/host"
)

func mount(container *v1.Container, mounts ...v1.VolumeMount) {
	container.VolumeMounts = append(container.VolumeMounts, mounts...)
}

func TestCommandEnvironmentAndVolumes(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		h.Write(h.Dir+"/data/note", "from the node")
		writer, reader := h.Container("writer", "--say=$(GREETING)", "--say=$$(GREETING) $(UNSET)"), h.Container("reader")
		writer.Command, writer.WorkingDir = []string{"/workload", "run"}, "/scratch"
		writer.Env = append(writer.Env, v1.EnvVar{Name: "WHO", Value: "wörld"}, v1.EnvVar{Name: "GREETING", Value: "hello, $(WHO)"})
		mount(&writer, v1.VolumeMount{Name: "data", MountPath: "/scratch/below"}, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		mount(&reader, v1.VolumeMount{Name: "scratch", MountPath: "/shared"}, v1.VolumeMount{Name: "data", MountPath: "/data", ReadOnly: true})
		pod := h.Pod("pod", writer, reader)
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch"}, host.HostPath("data", h.Dir+"/data"))
		run(h, pod)

		host.Equal(h, "command", h.Evidence.Ask("writer", "args", ""), "/workload run --say=hello, wörld --say=$(GREETING) $(UNSET)")
		host.Equal(h, "env", h.Evidence.Ask("writer", "env", "GREETING"), "hello, wörld")
		h.Evidence.Ask("writer", "write", "note=in the working folder")
		h.Evidence.Ask("writer", "write", "/scratch/below/reply=from the pod")
		host.Equal(h, "emptyDir", h.Evidence.Ask("reader", "read", "/shared/note"), "in the working folder")
		host.Equal(h, "hostPath", h.Evidence.Ask("reader", "read", "/data/note"), "from the node")
		_, err := h.Evidence.Try("reader", "write", "/data/note=overwritten")
		h.Contains(errorText(err), "read-only file system")

		h.Evidence.Exit("writer", 1)
		h.Evidence.AwaitNth("writer start", 2)
		host.Equal(h, "emptyDir after a restart", h.Evidence.Ask("writer", "read", "note"), "in the working folder")
		h.Delete("pod")
		h.AwaitClean()
		host.Equal(h, "hostPath after removal", h.Read(h.Dir+"/data/reply"), "from the pod")
	})
}

func errorText(err error) string {
	if err == nil {
		return "no error"
	}
	return err.Error()
}

func TestRestartPolicies(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("always"), withPolicy(h.Pod("on-failure"), v1.RestartPolicyOnFailure), withPolicy(h.Pod("never"), v1.RestartPolicyNever))
		ip := h.AwaitReady("always").Status.PodIP

		h.Evidence.Exit("always", 0)
		status := h.AwaitPod("always", restarted(1)).Status
		host.Equal(h, "last reason", status.ContainerStatuses[0].LastTerminationState.Terminated.Reason, "Completed")
		host.Equal(h, "IP after a restart", status.PodIP, ip)

		h.Evidence.Exit("on-failure", 3)
		h.Evidence.AwaitNth("on-failure start", 2)
		h.Evidence.Exit("on-failure", 0)
		h.Evidence.Exit("never", 4)
		for range 2 {
			succeeded := h.AwaitPod("on-failure", host.InPhase(v1.PodSucceeded)).Status.ContainerStatuses[0]
			host.Equal(h, "earlier exit code", succeeded.LastTerminationState.Terminated.ExitCode, 3)
			failed := h.AwaitPod("never", host.InPhase(v1.PodFailed)).Status.ContainerStatuses[0]
			host.Equal(h, "exit code", failed.State.Terminated.ExitCode, 4)
			// A finished pod gives up its address.
			h.Eventually(func() error {
				return host.Missing("<"+h.Shell("cd /var/lib/cni/networks/berth; echo 10.*")+">", "<"+ip+">")
			})
			agent.Crash(func() {})
		}
		settle(h)
		h.Evidence.Expect(1, "never start")
		h.Evidence.Expect(2, "on-failure start")
	})
}

func TestRestartsBackOffAndKeepOnlyTheLastRun(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent("--backoff-start=2s", "--backoff-max=4s")
		broken := h.Container("broken")
		broken.Command = []string{"/no-such-program"}
		h.Apply(h.Pod("app", h.Container("app", "crash", "--code=9")), withPolicy(h.Pod("broken", broken), v1.RestartPolicyNever))
		h.Evidence.AwaitNth("app.crash done", 3)
		h.Eventually(func() error {
			return host.Missing(h.AwaitWaiting("app", "CrashLoopBackOff"), "back-off 4s after exit code 9")
		})
		// A restart of the agent does not reset the back-off.
		agent.Crash(func() {})
		for run, delay := range []time.Duration{0, 2 * time.Second, 4 * time.Second, 4 * time.Second} {
			h.Between("the back-off", h.Evidence.AwaitNth("app.crash done", run+1), h.Evidence.AwaitNth("app.crash start", run+2), delay, delay+2*host.Slack)
		}
		h.Eventually(func() error {
			runs := ""
			for _, labels := range h.Containers() {
				if labels["io.kubernetes.container.name"] == "app" {
					runs += "run "
				}
			}
			return host.Missing("<"+runs+">", "<run >")
		})
		ended := h.AwaitPod("broken", host.InPhase(v1.PodFailed)).Status.ContainerStatuses[0].State.Terminated
		host.Equal(h, "reason", ended.Reason, "StartError")
		h.Contains(ended.Message, "/no-such-program")
		h.Delete("app", "broken")
		h.AwaitClean()
	})
}

func TestFieldsThatAreNotHonouredRefuseOrWarn(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		refused, warned := h.Pod("refused"), h.Pod("warned")
		refused.Spec.Volumes = append(refused.Spec.Volumes, v1.Volume{Name: "data", VolumeSource: v1.VolumeSource{
			CSI: &v1.CSIVolumeSource{Driver: "csi.example.com"},
		}})
		warned.Spec.NodeSelector = map[string]string{"disk": "ssd"}
		h.Apply(refused)
		run(h, warned)
		h.Contains(h.AwaitPod("refused", host.InPhase(v1.PodFailed)).Status.Message, "spec.volumes[1].csi is not supported")
		h.Contains(strings.Join(h.AwaitFile("warned.json", desired.OK).Warnings, "\n"), "spec.nodeSelector is ignored")
		h.Evidence.Expect(0, "refused start")
	})
}

func TestHostPathTypes(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		pod := h.Pod("app")
		for name, kind := range map[string]v1.HostPathType{"made-dir": v1.HostPathDirectoryOrCreate, "made-file": v1.HostPathFileOrCreate, "needed": v1.HostPathFile} {
			volume := host.HostPath(name, h.Dir+"/"+name)
			volume.HostPath.Type = &kind
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
			mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: name, MountPath: "/" + name})
		}
		h.Apply(pod)
		h.AwaitStatus("/pods", "volume needed: hostPath "+h.Dir+"/needed of type File does not exist")
		h.Must(os.Mkdir(h.Dir+"/needed", 0o755))
		h.AwaitStatus("/pods", "is not of type File")
		h.Shell(`rmdir "$1"; echo here >"$1"`, h.Dir+"/needed")
		host.Equal(h, "file", h.Evidence.Ask("app", "read", "/needed"), "here\n")
		host.Equal(h, "made", h.Run("stat", "-c%F %a", h.Dir+"/made-dir", h.Dir+"/made-file"), "directory 755\nregular empty file 644")
	})
}

func TestAPodsContainersShareOneShim(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartAgent()
		run(h, h.Pod("pod", h.Container("first"), h.Container("second")))
		for _, name := range []string{"first", "second"} {
			h.Evidence.Exit(name, 1)
			h.Evidence.AwaitNth(name+" start", 2)
			h.Eventually(func() error {
				return host.Missing("<"+h.Shell("cat /proc/[0-9]*/comm 2>/dev/null | grep -c containerd-shim")+">", "<1>")
			})
		}
		h.Evidence.Expect(2, "first start", "second start")
		h.Delete("pod")
		h.AwaitClean()
	})
}
