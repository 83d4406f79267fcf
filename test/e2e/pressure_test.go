package e2e

import (
	"errors"
	"fmt"
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/host"
)

func awaitCondition(h *host.Host, condition v1.NodeConditionType, value int) {
	h.T.Helper()
	h.AwaitStatus("/metrics", fmt.Sprintf("berth_node_pressure{condition=%q} %d", condition, value))
}

func withScratch(pod *v1.Pod, volume v1.Volume) *v1.Pod {
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	mount(&pod.Spec.Containers[0], v1.VolumeMount{Name: volume.Name, MountPath: "/scratch"})
	return pod
}

func TestMemoryPressureEvictsInKubernetesOrder(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		// The machine's real memory is shared with all else on it, so the host gets a meminfo of its own. The pods' usage is real.
		h.Write(h.Dir+"/meminfo", "MemTotal: 8000000 kB\nMemAvailable: 4000000 kB\n")
		h.Run("mount", "--bind", h.Dir+"/meminfo", "/proc/meminfo")
		setAvailable := func(kibibytes string) {
			file, err := os.OpenFile("/proc/meminfo", os.O_WRONLY, 0)
			h.Must(err)
			_, err = file.WriteString("MemTotal: 8000000 kB\nMemAvailable: " + kibibytes + " kB\n")
			h.Must(errors.Join(err, file.Close()))
		}
		h.StartAgent("--eviction-hard=memory.available<100Mi", "--eviction-check-frequency=100ms", "--eviction-pressure-transition-period=2s")
		pod := func(name, requests string, priority int32) *v1.Pod {
			pod := withResources(h.Pod(name, withPreStop(h.Container(name), task("preStop", "--gated"))), requests, "")
			pod.Spec.Priority = &priority
			return pod
		}
		critical := h.Pod("critical")
		critical.Spec.PriorityClassName = "system-node-critical"
		run(h, pod("within", "memory=1Gi", -5), pod("important", "", 100), pod("small", "", 0), pod("large", "", 0), critical)
		h.Evidence.Ask("large", "allocate", "40")
		h.Evidence.Ask("important", "allocate", "80")
		h.Evidence.Ask("within", "allocate", "120")

		setAvailable("0050000")
		awaitCondition(h, v1.NodeMemoryPressure, 1)
		h.Contains(h.Status("/node"), `"type": "MemoryPressure"`, "memory.available is below 100Mi")
		h.Apply(h.Pod("newcomer"))
		h.AwaitPod("newcomer", hasReason("MemoryPressure"))
		for _, name := range []string{"large", "small", "important"} {
			h.Evidence.Open(name + ".preStop")
		}
		h.Evidence.Await("within.preStop start")
		setAvailable("4000000")
		h.Evidence.Open("within.preStop")
		inOrder(h, "large.preStop start", "large SIGTERM", "small.preStop start", "small SIGTERM", "important.preStop start", "important SIGTERM", "within.preStop start")

		awaitCondition(h, v1.NodeMemoryPressure, 0)
		h.AwaitReady("newcomer")
		h.Evidence.AwaitNth("large start", 2)
		h.Evidence.Undisturbed("critical")
	})
}

func TestDiskPressureEvictsTheLargestAndFreesItsFiles(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Shell(`mkdir "$1"; mount -t tmpfs -o size=64m disk "$1"`, host.RootDir)
		agent := h.StartAgent("--eviction-hard=nodefs.available<50%", "--eviction-check-frequency=100ms")
		run(h, withScratch(h.Pod("hog"), v1.Volume{Name: "scratch"}), withScratch(h.Pod("modest"), v1.Volume{Name: "scratch"}))
		h.Evidence.Ask("modest", "fill", "/scratch/data=5")
		// The eviction may cut the answer off.
		_, _ = h.Evidence.Try("hog", "fill", "/scratch/data=40")
		h.Evidence.Await("hog SIGTERM")
		awaitCondition(h, v1.NodeDiskPressure, 1)
		evicted := h.AwaitPod("hog", host.InPhase(v1.PodFailed))
		h.Contains(evicted.Status.Reason+" "+evicted.Status.Message, "Evicted the node's nodefs.available is below 32Mi")
		h.Apply(h.Pod("newcomer"))
		h.AwaitPod("newcomer", hasReason("DiskPressure"))
		h.Eventually(func() error {
			// The folder itself is gone for a moment.
			files, _ := h.Try("ls", podFolder(evicted))
			return host.Missing("<"+files+">", "<state.json>")
		})

		agent.Crash(func() {})
		h.AwaitReady("newcomer")
		h.AwaitPod("hog", hasReason("Evicted"))
		berth(h, "restart", "hog")
		h.Evidence.AwaitNth("hog start", 2)
		h.Evidence.Undisturbed("modest")
	})
}

func TestStorageLimitsEvict(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--eviction-check-frequency=200ms")
		run(h, withScratch(h.Pod("volume"), emptyDir("scratch", "", "2Mi")), withScratch(h.Pod("within"), emptyDir("scratch", "", "2Mi")),
			withResources(h.Pod("layer"), "", "ephemeral-storage=2Mi"))
		h.Evidence.Ask("within", "fill", "/scratch/data=1")
		// The eviction may cut the answers off.
		_, _ = h.Evidence.Try("volume", "fill", "/scratch/data=3")
		_, _ = h.Evidence.Try("layer", "fill", "/tmp/data=3")
		h.Contains(h.AwaitPod("volume", hasReason("Evicted")).Status.Message, "emptyDir scratch holds", "over its limit of 2Mi")
		h.Contains(h.AwaitPod("layer", hasReason("Evicted")).Status.Message, "container layer holds")
		h.Evidence.Await("volume SIGTERM")
		h.Evidence.Undisturbed("within")
	})
}
