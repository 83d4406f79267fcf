package e2e

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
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

// fakeMemory gives the host a meminfo of its own, as the machine's real memory is shared with all else on it. The pods' usage is real.
func fakeMemory(h *host.Host) (setAvailable func(mebibytes int)) {
	text := func(mebibytes int) string {
		return fmt.Sprintf("MemTotal: 8000000 kB\nMemAvailable: %07d kB\n", mebibytes<<10)
	}
	h.Write(h.Dir+"/meminfo", text(4000))
	h.Run("mount", "--bind", h.Dir+"/meminfo", "/proc/meminfo")
	return func(mebibytes int) {
		file, err := os.OpenFile("/proc/meminfo", os.O_WRONLY, 0)
		h.Must(err)
		_, err = file.WriteString(text(mebibytes))
		h.Must(errors.Join(err, file.Close()))
	}
}

// awaitFutile waits until the agent has found, for the nth time, that no eviction would end a shortage.
func awaitFutile(h *host.Host, agent *host.Agent, n int) {
	h.T.Helper()
	h.Eventually(func() error {
		if count := strings.Count(agent.Output(), "no pod is evicted"); count < n {
			return fmt.Errorf("%d shortages were found futile, want %d", count, n)
		}
		return nil
	})
}

func TestMemoryPressureEvictsInKubernetesOrder(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		setAvailable := fakeMemory(h)
		agent := h.StartAgent("--eviction-hard=memory.available<100Mi", "--eviction-check-frequency=100ms", "--eviction-pressure-transition-period=2s")
		pod := func(name, requests string, priority int32) *v1.Pod {
			pod := withResources(h.Pod(name, withPreStop(h.Container(name), task("preStop", "--gated"))), requests, "")
			pod.Spec.Priority = &priority
			return withScratch(pod, v1.Volume{Name: "scratch"})
		}
		critical := h.Pod("critical")
		critical.Spec.PriorityClassName = "system-node-critical"
		run(h, pod("within", "memory=1Gi", -5), pod("important", "", 100), pod("small", "", 0), pod("large", "", 0), critical)
		h.Evidence.Ask("large", "write", "/scratch/note=kept")
		for name, mebibytes := range map[string]string{"small": "40", "large": "60", "important": "80", "within": "120", "critical": "120"} {
			h.Evidence.Ask(name, "allocate", mebibytes)
		}

		setAvailable(80)
		awaitCondition(h, v1.NodeMemoryPressure, 1)
		h.Contains(h.Status("/node"), `"type": "MemoryPressure"`, "memory.available is below 100Mi")
		h.Apply(h.Pod("newcomer"))
		h.AwaitPod("newcomer", hasReason("MemoryPressure"))
		for _, name := range []string{"large", "small", "important"} {
			h.Evidence.Open(name + ".preStop")
		}
		inOrder(h, "large.preStop start", "large SIGTERM", "small.preStop start", "small SIGTERM", "important.preStop start", "important SIGTERM")
		awaitFutile(h, agent, 1)

		setAvailable(4000)
		awaitCondition(h, v1.NodeMemoryPressure, 0)
		h.AwaitReady("newcomer")
		h.Evidence.AwaitNth("large start", 2)
		host.Equal(h, "the emptyDir of a pod that lacked only memory", h.Evidence.Ask("large", "read", "/scratch/note"), "kept")
		h.Evidence.Undisturbed("critical", "within")
		h.Evidence.Expect(0, "within.preStop start")
	})
}

func TestAPodThatStopsSlowlyHoldsUpNoOtherEviction(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		setAvailable := fakeMemory(h)
		h.StartAgent("--eviction-hard=memory.available<100Mi", "--eviction-check-frequency=100ms")
		slow := func(name string) *v1.Pod {
			return withGrace(h.Pod(name, withPreStop(h.Container(name), task("preStop", "--gated"))), 3600)
		}
		run(h, withScratch(slow("storage"), emptyDir("scratch", "", "1Mi")), slow("first"), slow("second"))
		for name, mebibytes := range map[string]string{"storage": "90", "first": "60", "second": "40"} {
			h.Evidence.Ask(name, "allocate", mebibytes)
		}
		h.Evidence.Ask("storage", "fill", "/scratch/data=2")
		h.Evidence.Await("storage.preStop start")

		setAvailable(80)
		h.Evidence.Await("first.preStop start")
		settleGuard(h, 3)
		h.Evidence.Expect(0, "second.preStop start")
		// Now the first will not free enough.
		setAvailable(10)
		h.Evidence.Await("second.preStop start")
		h.Evidence.Expect(0, "storage SIGTERM", "first SIGTERM")
	})
}

// settleGuard has pods evicted for their own limits, one after the other, so that the guard has made at least as many rounds.
func settleGuard(h *host.Host, rounds int) {
	h.T.Helper()
	for round := range rounds {
		name := fmt.Sprint("canary", round)
		run(h, withResources(withScratch(h.Pod(name), emptyDir("scratch", "", "1Mi")), "memory=1Gi", ""))
		// The eviction may cut the answer off.
		_, _ = h.Evidence.Try(name, "fill", "/scratch/data=2")
		h.AwaitPod(name, hasReason("Evicted"))
	}
}

// onOneSmallDisk runs a test on hosts whose root folder and runtime share 200 MiB and 10,000 inodes.
// The agent has the default thresholds for disks.
func onOneSmallDisk(t *testing.T, test func(*host.Host, *host.Agent)) {
	t.Parallel()
	for _, runtime := range []string{host.Containerd, host.Docker} {
		t.Run(runtime, func(t *testing.T) {
			host.On(t, "", func(h *host.Host) {
				h.Shell("mount -t tmpfs -o size=200m,nr_inodes=10000 disk /var/lib; mount --make-rshared /var/lib")
				h.Runtime = runtime
				h.StartRuntime()
				test(h, h.StartAgent("--eviction-check-frequency=100ms", "--eviction-pressure-transition-period=1h",
					"--eviction-hard=nodefs.available<10%,nodefs.inodesFree<5%,imagefs.available<15%,imagefs.inodesFree<5%"))
			})
		})
	}
}

// diskLeft asks stat for a figure of that disk.
func diskLeft(h *host.Host, format string) int {
	left, err := strconv.Atoi(h.Run("stat", "-f", "-c", format, "/var/lib"))
	h.Must(err)
	return left
}

func mebibytesLeft(h *host.Host) int { return diskLeft(h, "%a") * diskLeft(h, "%S") >> 20 }

func TestADiskThatSomethingElseFillsEvictsNoStaticPod(t *testing.T) {
	onOneSmallDisk(t, func(h *host.Host, agent *host.Agent) {
		run(h, withScratch(h.Pod("database"), v1.Volume{Name: "scratch"}), h.Pod("quiet"))
		h.Evidence.Ask("database", "fill", "/scratch/data=110")
		settleGuard(h, 1)
		// The database holds most of the disk, and evicting it would end this shortage.
		h.Run("fallocate", "-l", fmt.Sprint(mebibytesLeft(h)-25, "M"), "/var/lib/backup")
		awaitFutile(h, agent, 1)
		awaitCondition(h, v1.NodeDiskPressure, 1)
		agent.Crash(func() { h.Evidence.Ask("database", "fill", "/scratch/more=3") })
		awaitFutile(h, agent, 1)
		h.Evidence.Ask("database", "stat", "/scratch/data")
		h.Evidence.Undisturbed("database", "quiet")

		// What it writes to the last of the space is its own doing, also while the agent is down.
		agent.Crash(func() { h.Evidence.Ask("database", "fill", "/scratch/rest=18") })
		h.AwaitPod("database", hasReason("Evicted"))
		h.Evidence.Undisturbed("quiet")
	})
}

func TestDiskPressureFindsThePodThatCausedIt(t *testing.T) {
	causes := map[string]func(h *host.Host, hog *v1.Pod) string{
		"inodes": func(h *host.Host, hog *v1.Pod) string {
			h.Shell(`cd "$1/volumes/scratch"; seq "$2" | xargs touch || true`, podFolder(hog), fmt.Sprint(diskLeft(h, "%d")-400))
			return "inodesFree is below 500, and the pod used"
		},
		"volume": func(h *host.Host, _ *v1.Pod) string {
			// The eviction may cut the answer off.
			_, _ = h.Evidence.Try("hog", "fill", fmt.Sprint("/data/large=", mebibytesLeft(h)-25))
			return "imagefs.available is below 30Mi"
		},
		"layer": func(h *host.Host, _ *v1.Pod) string {
			_, _ = h.Evidence.Try("hog", "fill", fmt.Sprint("/tmp/large=", mebibytesLeft(h)-25))
			return "imagefs.available is below 30Mi"
		},
	}
	t.Parallel()
	for name, cause := range causes {
		t.Run(name, func(t *testing.T) {
			onOneSmallDisk(t, func(h *host.Host, agent *host.Agent) {
				scratch := v1.Volume{Name: "scratch"}
				// The order by priority alone would take the others first.
				hog := withScratch(podOf(h, "hog", pushWithVolumes(h, "/data")), scratch)
				hog.Spec.Priority = new(int32(10))
				hog.Spec.SecurityContext = &v1.PodSecurityContext{RunAsUser: new(int64(0))}
				run(h, hog, withScratch(h.Pod("quiet"), scratch), withScratch(h.Pod("modest"), scratch))
				h.Evidence.Ask("modest", "fill", "/scratch/data=8")
				message := cause(h, h.AwaitReady("hog"))
				h.Contains(h.AwaitPod("hog", hasReason("Evicted")).Status.Message, message)
				h.Eventually(func() error {
					if left := mebibytesLeft(h); left < 100 || diskLeft(h, "%d") < 5000 {
						return fmt.Errorf("the hog's files are still there, with %d MiB left", left)
					}
					return nil
				})
				h.Evidence.Undisturbed("quiet", "modest")
				host.Equal(h, "evictions", strings.Count(agent.Output(), "evicting pod"), 1)
			})
		})
	}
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
			withResources(h.Pod("layer"), "", "ephemeral-storage=2Mi"), withResources(podOf(h, "declared", pushWithVolumes(h, "/data")), "", "ephemeral-storage=2Mi"))
		h.Evidence.Ask("within", "fill", "/scratch/data=1")
		h.Write("/var/lib/elsewhere/large", strings.Repeat("x", 3<<20))
		h.Shell(`cd "$1/volumes/scratch"; for i in $(seq 9); do ln data "link$i"; done; mkdir bound; mount --bind /var/lib/elsewhere bound`, podFolder(h.AwaitReady("within")))
		// The eviction may cut the answers off.
		_, _ = h.Evidence.Try("volume", "fill", "/scratch/data=3")
		h.Contains(h.AwaitPod("volume", hasReason("Evicted")).Status.Message, "emptyDir scratch holds", "over its limit of 2Mi")
		_, _ = h.Evidence.Try("layer", "fill", "/tmp/data=3")
		_, _ = h.Evidence.Try("declared", "fill", "/data/large=3")
		h.Contains(h.AwaitPod("layer", hasReason("Evicted")).Status.Message, "container layer holds")
		h.Evidence.Await("volume SIGTERM")
		h.Evidence.Undisturbed("within")
		h.Contains(h.AwaitPod("declared", hasReason("Evicted")).Status.Message, "container declared holds")
	})
}
