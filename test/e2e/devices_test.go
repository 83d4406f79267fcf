package e2e

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// No driver has the major number 60, so an open that the cgroup allows fails in another way than one that it does not.
const allowed, denied = "no such device or address", "operation not permitted"

func expectOpen(h *host.Host, workload, route, argument, want string) {
	h.T.Helper()
	answer, _ := h.Evidence.Try(workload, route, argument)
	h.Contains(answer, want)
}

func TestAHostPathDeviceNeedsNoPrivilege(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		pod := h.Pod("app")
		for name, kind := range map[string]v1.HostPathType{"serial": v1.HostPathCharDev, "disk": v1.HostPathBlockDev, "untyped": v1.HostPathUnset} {
			volume := host.HostPath(name, h.Dir+"/"+name)
			volume.HostPath.Type = &kind
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
			pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: name, MountPath: "/dev/" + name, ReadOnly: name == "disk"})
		}
		h.Shell(`cd "$1"; mknod disk b 60 1; mknod untyped c 60 2`, h.Dir)
		h.Apply(pod)
		h.Contains(h.AwaitWaiting("app", "CreateContainerConfigError"), "the device "+h.Dir+"/serial is missing; attach it")
		h.Shell(`mknod "$1/serial" c 60 0`, h.Dir)
		run(h, pod)
		expectOpen(h, "app", "write", "/dev/serial=x", allowed)
		expectOpen(h, "app", "read", "/dev/disk", allowed)
		expectOpen(h, "app", "write", "/dev/disk=x", denied)
		expectOpen(h, "app", "read", "/dev/untyped", denied)
	})
}

// gpus is in the form that NVIDIA's toolkit writes, with two names for each device and one for both.
const gpus = `cdiVersion: 0.7.0
kind: vendor.test/gpu
devices:
- {name: "0", containerEdits: {env: [GPU=zero], deviceNodes: [{path: /dev/gpu0, hostPath: DIR/gpu0}]}}
- {name: "1", containerEdits: {env: [GPU=one], deviceNodes: [{path: /dev/gpu1, hostPath: DIR/gpu1}]}}
- {name: GPU-5f1a, containerEdits: {deviceNodes: [{path: /dev/gpu0, hostPath: DIR/gpu0}]}}
- {name: all, containerEdits: {deviceNodes: [{path: /dev/gpu0, hostPath: DIR/gpu0}, {path: /dev/gpu1, hostPath: DIR/gpu1}]}}
containerEdits:
  additionalGids: [44]
  deviceNodes: [{path: /dev/gpuctl, hostPath: /dev/full}]
  mounts: [{hostPath: DIR/driver, containerPath: /lib/driver, options: [ro, nosuid, nodev, bind]}]
`

func wantsGPU(h *host.Host, name string) *v1.Pod {
	pod := h.Pod(name)
	pod.Spec.Containers[0].Resources.Limits = host.Resources("vendor.test/gpu=1")
	return pod
}

func TestEachPodGetsACDIDeviceOfItsOwn(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		h.Apply(wantsGPU(h, "first"))
		h.AwaitPod("first", hasReason("OutOfvendor.test/gpu"))
		h.Shell(`cd "$1"; mknod gpu0 c 60 0; echo the driver >driver`, h.Dir)
		h.Write("/etc/cdi/vendor.yaml", strings.ReplaceAll(gpus, "DIR", h.Dir))
		run(h, wantsGPU(h, "first"))
		host.Equal(h, "the variable", h.Evidence.Ask("first", "env", "GPU"), "zero")
		host.Equal(h, "the mount", h.Evidence.Ask("first", "read", "/lib/driver"), "the driver\n")
		h.Contains(h.Evidence.Ask("first", "read", "/proc/self/status"), "44")
		expectOpen(h, "first", "write", "/lib/driver=x", "read-only file system")
		expectOpen(h, "first", "write", "/dev/gpuctl=x", "no space left on device")
		expectOpen(h, "first", "read", "/dev/gpu0", allowed)
		expectOpen(h, "first", "read", "/dev/gpu1", "no such file")

		agent.Crash(func() { h.Apply(wantsGPU(h, "second")) })
		h.Contains(h.AwaitPod("second", hasReason("OutOfvendor.test/gpu")).Status.Message, "device vendor.test/gpu=1 is missing its "+h.Dir+"/gpu1")
		h.Shell(`mknod "$1/gpu1" c 60 1`, h.Dir)
		run(h, wantsGPU(h, "second"))
		host.Equal(h, "the second pod's device", h.Evidence.Ask("second", "env", "GPU"), "one")
		h.Apply(wantsGPU(h, "third"))
		h.Contains(h.AwaitPod("third", hasReason("OutOfvendor.test/gpu")).Status.Message, "other pods hold 2 of 2")
		h.Delete("first")
		run(h, wantsGPU(h, "third"))
		host.Equal(h, "the third pod's device", h.Evidence.Ask("third", "env", "GPU"), "zero")

		h.Write("/var/run/cdi/hooked.json", `{"cdiVersion": "0.7.0", "kind": "vendor.test/hooked", "devices": [{"name": "0", "containerEdits":
			{"hooks": [{"hookName": "createContainer", "path": "/bin/sh", "args": ["sh", "-c", "cat >`+h.Dir+`/hook-input"]}]}}]}`)
		hooked := h.Pod("hooked")
		hooked.Spec.Containers[0].Resources.Limits = host.Resources("vendor.test/hooked=1")
		h.Apply(hooked)
		// Docker reads CDI files itself from release 25 on, if it is told to.
		if h.Runtime == host.Docker && !strings.Contains(h.Run("docker", "info"), "CDI spec directories") {
			h.Contains(h.AwaitWaiting("hooked", "CreateContainerError"), "has hooks, which need Docker 25")
		} else {
			h.AwaitReady("hooked")
			h.Contains(h.Read(h.Dir+"/hook-input"), `"bundle"`)
		}

		h.Write("/etc/cdi/broken.yaml", "kind: [")
		h.AwaitStatus("/readyz", "/etc/cdi/broken.yaml")
		h.Evidence.Undisturbed("second", "third")
	})
}
