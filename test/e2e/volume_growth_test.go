package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/test/framework/host"
)

func TestVolumesInMemoryStayWithinThePodsLimit(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartAgent("--backoff-start=10ms", "--eviction-check-frequency=100ms")
		app := h.Container("app")
		app.Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("32Mi")}
		mount(&app, v1.VolumeMount{Name: "one", MountPath: "/one"}, v1.VolumeMount{Name: "two", MountPath: "/two"})
		// With a container that has no limit, the pod's cgroup has none that would hold the volumes.
		pod := h.Pod("app", app, h.Container("unlimited"))
		pod.Spec.Volumes = append(pod.Spec.Volumes, emptyDir("one", v1.StorageMediumMemory, "0"), emptyDir("two", v1.StorageMediumMemory, "0"))
		run(h, pod)
		restart := func(times int) {
			h.Evidence.Exit("app", 1)
			h.Evidence.AwaitNth("app start", times+1)
		}
		h.Evidence.Ask("app", "fill", "/one/a=12")
		// As an earlier release has mounted it.
		h.Shell(`mount -o remount,size=1g /run/berth/mounts/*/volume.one`)
		// An upgrade evicts no pod for what such a volume holds. The eviction of another pod shows that the agent has looked.
		h.Shell(`cd /run/berth/mounts/*/volume.one; head -c 40M /dev/zero >earlier`)
		witness := h.Container("witness")
		mount(&witness, v1.VolumeMount{Name: "small", MountPath: "/small"})
		witnessPod := h.Pod("witness", witness)
		witnessPod.Spec.Volumes = append(witnessPod.Spec.Volumes, emptyDir("small", "", "1Mi"))
		run(h, witnessPod)
		_, _ = h.Evidence.Try("witness", "fill", "/small/a=2")
		h.AwaitPod("witness", hasReason("Evicted"))
		h.Shell(`rm /run/berth/mounts/*/volume.one/earlier`)
		restart(1)
		h.Evidence.Ask("app", "fill", "/one/b=12")
		restart(2)
		_, err := h.Evidence.Try("app", "fill", "/one/c=12")
		h.Contains(errorText(err), "no space left")

		// The pod may be evicted before it answers.
		_, _ = h.Evidence.Try("app", "fill", "/two/a=1")
		h.Contains(h.AwaitPod("app", hasReason("Evicted")).Status.Message, "over the pod's memory limit of 32.0 MiB")
		h.Eventually(func() error {
			return host.Missing(h.Shell(`echo "[$(grep -c volume.one /proc/self/mounts)]"`), "[0]")
		})
	})
}

func TestVolumesWithinABidirectionalOneStayInTheirContainer(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--backoff-start=10ms")
		shared := h.Dir + "/shared"
		h.Shell(`mkdir -p "$1/from-node" "$1/from-pod" "$1/disk"; mount -t tmpfs disk "$1/disk"`, shared)
		app, bothWays := h.Container("app"), new(v1.MountPropagationBidirectional)
		app.SecurityContext = &v1.SecurityContext{Privileged: new(true)}
		mount(&app, v1.VolumeMount{Name: "outer", MountPath: "/outer", MountPropagation: bothWays}, v1.VolumeMount{Name: "inner", MountPath: "/outer/in/here"},
			v1.VolumeMount{Name: "shared", MountPath: "/shared", MountPropagation: bothWays}, v1.VolumeMount{Name: "inner", MountPath: "/shared/disk/inner", ReadOnly: true})
		pod := h.Pod("app", app)
		pod.Spec.Volumes = append(pod.Spec.Volumes, emptyDir("outer", "", "0"), emptyDir("inner", "", "0"), host.HostPath("shared", shared))
		run(h, pod)
		mounts := func() int { return strings.Count(h.Read("/proc/self/mounts"), "\n") }
		atFirst := mounts()
		h.Evidence.Ask("app", "write", "/outer/in/here/note=kept")
		for times := range int32(2) {
			h.Evidence.Exit("app", 1)
			h.AwaitPod("app", restarted(times+1))
		}
		host.Equal(h, "the inner volume", h.Evidence.Ask("app", "read", "/shared/disk/inner/note"), "kept")
		_, err := h.Evidence.Try("app", "write", "/shared/disk/inner/note=changed")
		h.Contains(errorText(err), "read-only")
		h.Eventually(func() error {
			if now := mounts(); now != atFirst {
				return fmt.Errorf("the node has %d mounts after two restarts, and had %d", now, atFirst)
			}
			return nil
		})

		h.Run("mount", "-t", "tmpfs", "node-made", shared+"/from-node")
		h.Evidence.Ask("app", "mount", "/shared/from-pod")
		h.Contains(h.Evidence.Ask("app", "read", "/proc/self/mounts"), "node-made /shared/from-node")
		h.Delete("app")
		h.AwaitClean()
		h.Contains(h.Read("/proc/self/mounts"), "pod-made "+shared+"/from-pod", "node-made "+shared+"/from-node", "disk "+shared+"/disk")
		h.Lacks(h.Read("/proc/self/mounts"), "/disk/inner")
	})
}
