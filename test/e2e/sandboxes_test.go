package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestAPodCanHaveUsersOfItsOwn(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		ownUsers := func(name string) *v1.Pod {
			pod := h.Pod(name)
			pod.Spec.HostUsers = new(false)
			pod.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{
				{Name: "kernel.shm_rmid_forced", Value: "1"}, {Name: "net.ipv4.ping_group_range", Value: "5 10"},
			}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("data", h.Dir+"/data"),
				v1.Volume{Name: "memory", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}}},
				v1.Volume{Name: "login", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "login"}}})
			main := &pod.Spec.Containers[0]
			main.VolumeMounts = append(main.VolumeMounts, v1.VolumeMount{Name: "data", MountPath: "/data"}, v1.VolumeMount{Name: "memory", MountPath: "/memory"},
				v1.VolumeMount{Name: "login", MountPath: "/login"})
			return pod
		}
		h.Write(host.ManifestDir+"/login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: open-sesame}}")
		first, second := ownUsers("first"), ownUsers("second")
		second.Spec.ShareProcessNamespace = new(true)
		second.Spec.Containers[0].SecurityContext = &v1.SecurityContext{ProcMount: new(v1.UnmaskedProcMount)}
		h.Apply(first)
		if h.Runtime == host.Docker {
			h.Eventually(func() error { return host.Missing(berth(h, "pods"), "Docker cannot give one pod a user namespace") })
			h.Evidence.Expect(0, "first start")
			return
		}
		run(h, first)
		agent.Crash(func() {})
		run(h, second)
		rootOf := func(name string) (id int) {
			_, err := fmt.Sscanf(h.Evidence.Ask(name, "read", "/proc/self/uid_map"), " 0 %d 65536", &id)
			h.Must(err)
			host.Equal(h, fmt.Sprint("whether a range starts at ", id), id >= 1<<30 && id%65536 == 0, true)
			return id
		}
		host.Equal(h, "whether the pods share their IDs", rootOf("first") == rootOf("second"), false)
		for _, path := range []string{"/in-the-root", "/data/file", "/memory/file", "/dev/shm/file"} {
			h.Evidence.Ask("first", "write", path+"=text")
			h.Contains(h.Evidence.Ask("first", "stat", path), "0:0 ")
		}
		h.Contains(h.Evidence.Ask("first", "stat", "/workload"), "0:0 ")
		host.Equal(h, "the Secret", h.Evidence.Ask("first", "read", "/login/password"), "open-sesame")
		host.Equal(h, "the file's owner on the node", h.Run("stat", "-c", "%u", h.Dir+"/data/file"), "0")
		host.Equal(h, "the other pod's view", h.Evidence.Ask("second", "read", "/data/file"), "text")
		host.Equal(h, "the sysctls", h.Evidence.Ask("first", "read", "/proc/sys/kernel/shm_rmid_forced")+h.Evidence.Ask("first", "read", "/proc/sys/net/ipv4/ping_group_range"), "1\n5\t10\n")
		h.Contains(h.Evidence.Ask("first", "read", "/proc/self/mounts"), " /proc/sys ")
		h.Lacks(h.Evidence.Ask("second", "read", "/proc/self/mounts"), " /proc/sys ")
		h.Contains(berth(h, "exec", "first", "--", "/workload", "task", "-say", "inside"), "inside")

		h.Evidence.Exit("first", 1)
		h.AwaitPod("first", restarted(1))
		h.Delete("first", "second")
		h.AwaitClean()
	})
}

func TestARuntimeClassChoosesCrun(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		// crun refuses a machine that has both versions of cgroups. With the second hidden, it makes plain folders in its place.
		const second = "/sys/fs/cgroup/unified"
		h.Shell(`if mountpoint -q "$1"; then umount "$1"; mount -t tmpfs tmpfs "$1"; fi`, second)
		crun := filepath.Join(h.Dir, "noting-crun")
		h.Write(crun, "#!/bin/sh\necho \"$@\" >>"+h.Dir+"/crun-calls\nexec crun \"$@\"\n")
		h.Must(os.Chmod(crun, 0o755))
		h.Write("/etc/docker/daemon.json", `{"runtimes": {"noting": {"path": "`+crun+`"}, "crun": {"path": "crun"}}}`)
		h.Runtime = host.Docker
		h.StartRuntime()
		h.Write(host.ManifestDir+"/class.yaml", "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: fast}, handler: noting}")
		ofClass := func(name, class string) *v1.Pod {
			pod := h.Pod(name)
			pod.Spec.RuntimeClassName = &class
			return pod
		}
		for _, runtime := range []string{host.Containerd, host.Docker} {
			h.Runtime = runtime
			agent := h.StartAgent("--runtime-handler=noting=" + crun)
			written, builtIn := runtime+"-written", runtime+"-built-in"
			h.Apply(ofClass("refused", "reboot"))
			run(h, ofClass(written, "fast"), ofClass(builtIn, "crun"))
			h.Contains(h.Read(h.Dir+"/crun-calls"), containerID(h.AwaitReady(written).Status.ContainerStatuses[0]))
			h.Eventually(func() error { return host.Missing(berth(h, "pods"), `the node has no runtime handler "reboot"`) })
			h.Delete(written, builtIn, "refused")
			h.AwaitGone(written)
			h.AwaitGone(builtIn)
			h.Must(os.RemoveAll(second + h.Cgroup))
			h.AwaitClean()
			agent.Stop(syscall.SIGTERM)
		}
	})
}

func TestAnImageIsAVolume(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent("--backoff-start=100ms", "--backoff-max=1s")
		pod := h.Pod("app")
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "model", VolumeSource: v1.VolumeSource{
			Image: &v1.ImageVolumeSource{Reference: h.Registry.Address + "/model:1", PullPolicy: v1.PullAlways},
		}})
		main := &pod.Spec.Containers[0]
		main.VolumeMounts = append(main.VolumeMounts, v1.VolumeMount{Name: "model", MountPath: "/model"}, v1.VolumeMount{Name: "model", MountPath: "/part", SubPath: "weights"})
		h.Apply(pod)
		h.Contains(h.AwaitWaiting("app", "ImagePullBackOff"), "volume model: getting image")
		h.Registry.Push("model:1", registryv1.Config{}, map[string][]byte{"/weights/layer": []byte("first")})
		run(h, pod)
		host.Equal(h, "the files", h.Evidence.Ask("app", "read", "/model/weights/layer")+h.Evidence.Ask("app", "read", "/part/layer"), "firstfirst")
		answer, _ := h.Evidence.Try("app", "write", "/model/new=x")
		h.Contains(answer, "read-only file system")
		answer, _ = h.Evidence.Try("app", "stat", "/model/.dockerenv")
		h.Contains(answer, "no such file")

		// A pod keeps the files that it started with, when the tag has moved on and another pod has pulled it.
		h.Registry.Push("model:1", registryv1.Config{}, map[string][]byte{"/weights/layer": []byte("second")})
		next := pod.DeepCopy()
		next.Name, next.Spec.Containers[0].Env[0].Value, next.Spec.Containers[0].Name = "next", "next", "next"
		run(h, next)
		agent.Crash(func() { h.Evidence.Exit("app", 1) })
		h.Evidence.AwaitNth("app start", 2)
		host.Equal(h, "the pods' files", h.Evidence.Ask("app", "read", "/part/layer")+h.Evidence.Ask("next", "read", "/part/layer"), "firstsecond")
		h.Delete("app", "next")
		h.AwaitClean()
	})
}
