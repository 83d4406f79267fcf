package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func damageSandboxRecords(h *host.Host, command string) {
	h.Shell(`find /var/lib/cni/berth /run/berth/sandboxes -name '*.json' -exec ` + command + ` {} +`)
}

// Docker keeps the record of a sandbox itself.
func TestASandboxWithoutItsRecordOutlastsItsLastContainer(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent := h.StartAgent()
		for i, damage := range []string{"truncate -s 9", "rm"} {
			// One exits while the agent is away, and the other when it is back.
			early, late := fmt.Sprint("early", i), fmt.Sprint("late", i)
			addresses := map[string]string{}
			for _, name := range []string{early, late} {
				pod := h.Pod(name)
				pod.Spec.InitContainers = []v1.Container{h.Container("setup-"+name, "task")}
				pod.Spec.ShareProcessNamespace = new(name == late)
				run(h, pod)
				addresses[name] = h.AwaitReady(name).Status.PodIP
			}
			agent.Crash(func() {
				damageSandboxRecords(h, damage)
				h.Evidence.Exit(early, 1)
			})
			h.AwaitReady(late)
			h.Evidence.Exit(late, 1)
			for name, address := range addresses {
				pod := h.AwaitPod(name, restarted(1))
				host.Equal(h, "restarts of the init container of "+name, pod.Status.InitContainerStatuses[0].RestartCount, 0)
				host.Equal(h, "address of "+name, pod.Status.PodIP, address)
			}
			h.Delete(early, late)
			h.AwaitClean()
		}
	})
}

func TestALostSandboxWithoutItsNetworkRecordLeaksNoAddress(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("app"))
		uid := string(h.AwaitReady("app").UID)
		loseSandbox := map[string]string{
			host.Containerd: `cd /run/berth/sandboxes; umount "$1/net" "$1/uts" "$1/ipc" "$1/shm"; rm -r "$1"`,
			host.Docker:     `docker rm -f "berth_sandbox_$1"`,
		}
		agent.Crash(func() {
			h.Shell(loseSandbox[h.Runtime], uid)
			h.Run("rm", "/var/lib/cni/berth/"+uid+".json")
		})
		again := h.AwaitPod("app", restarted(1))
		host.Equal(h, "addresses in use", h.Shell("cd /var/lib/cni/networks/berth; echo 10.*"), again.Status.PodIP)
	})
}

func TestANewSandboxWithoutItsRecordIsNotTakenForTheOneBefore(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent := h.StartAgent()
		pod := h.Pod("app")
		setup := h.Container("setup", "task")
		setup.ImagePullPolicy = v1.PullAlways
		pod.Spec.InitContainers = []v1.Container{setup}
		run(h, pod)
		first := h.AwaitReady("app")

		// The failing pull keeps the second sandbox empty, beside the first one's exited containers.
		var refusing atomic.Bool
		refusing.Store(true)
		h.Registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			refused := refusing.Load()
			if refused {
				w.WriteHeader(http.StatusNotFound)
			}
			return refused
		})
		agent.Crash(func() { h.Run("umount", "/run/berth/sandboxes/"+string(first.UID)+"/net") })
		h.AwaitPod("app", func(pod *v1.Pod) bool { return pod.Status.PodIP != "" && pod.Status.PodIP != first.Status.PodIP })
		agent.Crash(func() {
			damageSandboxRecords(h, "rm")
			refusing.Store(false)
		})

		again := h.AwaitPod("app", restarted(1))
		host.Equal(h, "restarts of the init container", again.Status.InitContainerStatuses[0].RestartCount, 1)
		host.Equal(h, "addresses in use", h.Shell("cd /var/lib/cni/networks/berth; echo 10.*"), again.Status.PodIP)
	})
}
