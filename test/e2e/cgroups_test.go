package e2e

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestEachPodHasACgroupWithinItsClass(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--pod-max-pids=200", "--system-reserved=cpu=250m,memory=300Mi", "--kube-reserved=cpu=250m", "--allowed-unsafe-sysctls=net.core.*,kernel.msgmax")
		guaranteed, idle, lean := h.Pod("guaranteed"), h.Pod("idle"), h.Pod("lean")
		guaranteed.Spec.Containers[0].Resources.Limits = host.Resources("cpu=500m memory=64Mi")
		guaranteed.Spec.Overhead = host.Resources("cpu=250m memory=16Mi")
		lean.Spec.Containers[0].Resources.Requests = host.Resources("cpu=125m")
		idle.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{{Name: "net.core.somaxconn", Value: "77"}, {Name: "kernel/msgmax", Value: "9000"}}}
		shared := h.Pod("shared", h.Container("first"), h.Container("second"))
		shared.Spec.Resources = &v1.ResourceRequirements{Requests: host.Resources("cpu=250m memory=32Mi"), Limits: host.Resources("cpu=1 memory=96Mi")}
		run(h, guaranteed, idle, lean, shared)

		cgroupOf := func(name, class string) string {
			pod := h.AwaitReady(name)
			group := path.Join(h.Cgroup, class, "pod"+string(pod.UID))
			host.Equal(h, "the cgroup above "+name+"'s container", path.Dir(h.CgroupOf(pod.Status.ContainerStatuses[0])), group)
			return group
		}
		h.ExpectLimits(cgroupOf("guaranteed", ""), 768, 30, "quota=75000 memory=83886080 pids=200")
		h.ExpectLimits(cgroupOf("idle", "besteffort"), 2, 1, "quota=max memory=max pids=200")
		h.ExpectLimits(cgroupOf("shared", "burstable"), 256, 10, "quota=100000 memory=100663296 pids=200")
		h.ExpectLimits(h.Cgroup+"/burstable", 384, 15, "quota=max memory=max pids=max")
		h.ExpectLimits(h.Cgroup+"/besteffort", 2, 1, "quota=max memory=max pids=max")
		host.Equal(h, "the allowed sysctls", h.Evidence.Ask("idle", "read", "/proc/sys/net/core/somaxconn")+h.Evidence.Ask("idle", "read", "/proc/sys/kernel/msgmax"), "77\n9000\n")

		var self v1.Node
		h.Must(json.Unmarshal([]byte(h.Status("/node")), &self))
		capacity, allocatable := self.Status.Capacity, self.Status.Allocatable
		host.Equal(h, "the reserved CPU", capacity.Cpu().MilliValue()-allocatable.Cpu().MilliValue(), 500)
		host.Equal(h, "the reserved memory", capacity.Memory().Value()-allocatable.Memory().Value(), 300<<20)
		h.Contains(h.Limits(h.Cgroup), fmt.Sprint("memory=", allocatable.Memory().Value()/4096*4096))

		// Either would fit within the limit alone.
		h.Evidence.Ask("first", "allocate", "50")
		_, _ = h.Evidence.Try("second", "allocate", "50")
		h.AwaitPod("shared", func(pod *v1.Pod) bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
				return c.LastTerminationState.Terminated != nil && c.LastTerminationState.Terminated.Reason == "OOMKilled"
			})
		})

		h.Delete("shared")
		h.AwaitGone("shared")
		h.ExpectLimits(h.Cgroup+"/burstable", 128, 5, "quota=max memory=max pids=max")
		h.Delete("guaranteed", "idle", "lean")
		h.AwaitClean()
	})
}

func TestAPodIsEvictedBeforePodsReachTheReservedMemory(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		var machine unix.Sysinfo_t
		h.Must(unix.Sysinfo(&machine))
		h.StartAgent(fmt.Sprint("--system-reserved=memory=", uint64(machine.Totalram)*uint64(machine.Unit)-200<<20),
			"--eviction-hard=memory.available<100Mi", "--eviction-check-frequency=100ms")
		run(h, h.Pod("hungry"), h.Pod("modest"))
		// The eviction may cut the answer off.
		_, _ = h.Evidence.Try("hungry", "allocate", "120")
		h.Contains(h.AwaitPod("hungry", hasReason("Evicted")).Status.Message, "memory.available is below 100Mi")
		h.Evidence.Undisturbed("modest")
	})
}

func TestAContainerRestartsByItsOwnRules(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent := h.StartAgent()
		picky := h.Container("picky")
		picky.RestartPolicy = new(v1.ContainerRestartPolicyNever)
		picky.RestartPolicyRules = []v1.ContainerRestartRule{{
			Action: v1.ContainerRestartRuleActionRestart, ExitCodes: &v1.ContainerRestartRuleOnExitCodes{Operator: v1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42}},
		}}
		run(h, h.Pod("rules", picky, h.Container("other")))
		h.Evidence.Exit("picky", 42)
		h.AwaitPod("rules", restarted(1))
		h.Evidence.AwaitNth("picky start", 2)
		h.Evidence.Exit("picky", 1)
		ended := h.AwaitPod("rules", func(pod *v1.Pod) bool { return pod.Status.ContainerStatuses[0].State.Terminated != nil })
		host.Equal(h, "the phase", ended.Status.Phase, v1.PodRunning)
		agent.Crash(func() { h.ForceRemove(containerID(ended.Status.ContainerStatuses[0])) })
		settle(h)
		h.Evidence.Expect(2, "picky start")
	})
}
