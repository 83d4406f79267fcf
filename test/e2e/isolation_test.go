package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/node"
	"berth/test/framework/host"
)

// amounts reads "cpu=1 memory=64Mi".
func amounts(text string) v1.ResourceList {
	list := v1.ResourceList{}
	for _, item := range strings.Fields(text) {
		name, amount, _ := strings.Cut(item, "=")
		list[v1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func withResources(pod *v1.Pod, requests, limits string) *v1.Pod {
	pod.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: amounts(requests), Limits: amounts(limits)}
	return pod
}

func emptyDir(name string, medium v1.StorageMedium, limit string) v1.Volume {
	return v1.Volume{Name: name, VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: medium, SizeLimit: new(resource.MustParse(limit))}}}
}

func secured(h *host.Host, name string, security v1.SecurityContext) v1.Container {
	container := h.Container(name)
	container.SecurityContext = &security
	return container
}

func TestResourceLimits(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		run(h, withPolicy(withResources(h.Pod("limited"), "cpu=250m", "cpu=500m memory=64Mi"), v1.RestartPolicyNever),
			withResources(h.Pod("guaranteed"), "", "cpu=100m memory=64Mi"), h.Pod("best-effort"))
		files := map[string]string{"cpu/cpu.shares": "256", "cpu/cpu.cfs_quota_us": "50000", "memory/memory.limit_in_bytes": "67108864"}
		if cgroup.Unified() {
			files = map[string]string{"cpu.max": "50000 100000", "memory.max": "67108864"}
		}
		for file, want := range files {
			host.Equal(h, file, h.Evidence.Ask("limited", "read", "/sys/fs/cgroup/"+file), want+"\n")
		}
		for name, want := range map[string]string{
			"guaranteed": fmt.Sprint("Guaranteed ", max(-997, node.FindPowers().MinOOMScoreAdjust)), "best-effort": "BestEffort 1000",
		} {
			host.Equal(h, name, fmt.Sprint(h.AwaitReady(name).Status.QOSClass, " ", h.Evidence.Ask(name, "read", "/proc/self/oom_score_adj")), want+"\n")
		}

		// The answer never comes.
		_, _ = h.Evidence.Try("limited", "allocate", "256")
		ended := h.AwaitPod("limited", host.InPhase(v1.PodFailed)).Status.ContainerStatuses[0].State.Terminated
		host.Equal(h, "exit", fmt.Sprint(ended.Reason, " ", ended.ExitCode), "OOMKilled 137")
	})
}

func TestUsersAndGroups(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		own := secured(h, "own", v1.SecurityContext{RunAsUser: new(int64(1001)), RunAsGroup: new(int64(3001))})
		mount(&own, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		pod := h.Pod("pod", h.Container("inherits", "run", "--port=80"), own)
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch"})
		pod.Spec.SecurityContext = &v1.PodSecurityContext{
			RunAsUser: new(int64(1000)), RunAsGroup: new(int64(3000)), FSGroup: new(int64(2000)), SupplementalGroups: []int64{4000}, RunAsNonRoot: new(true),
		}
		run(h, pod)
		h.Contains(h.Evidence.Ask("inherits", "read", "/proc/self/status"), "Uid:\t1000\t", "Gid:\t3000\t", "Groups:\t2000 3000 4000 ", "CapEff:\t0000000000000000")
		h.Contains(h.Evidence.Ask("own", "read", "/proc/self/status"), "Uid:\t1001\t", "Gid:\t3001\t")
		h.Evidence.Ask("own", "write", "/scratch/file=")
		host.Equal(h, "fsGroup", h.Evidence.Ask("own", "stat", "/scratch/file"), "1001:2000 -rw-r--r--")

		nonRoot := v1.SecurityContext{RunAsNonRoot: new(true)}
		named, numeric := secured(h, "named", nonRoot), secured(h, "numeric", nonRoot)
		named.Image, numeric.Image = h.Registry.Push("named:1", registryv1.Config{User: "app"}, nil), h.Registry.Push("numeric:1", registryv1.Config{User: "5:6"}, nil)
		h.Apply(h.Pod("root", secured(h, "root", nonRoot)), h.Pod("named", named), h.Pod("numeric", numeric))
		h.Contains(h.AwaitWaiting("root", "CreateContainerConfigError"), "would run as root")
		h.Contains(h.AwaitWaiting("named", "CreateContainerConfigError"), "is not a number")
		h.Contains(h.Evidence.Ask("numeric", "read", "/proc/self/status"), "Uid:\t5\t", "Gid:\t6\t")
	})
}

func TestPrivileges(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Write(host.RootDir+"/seccomp/no-uname.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["uname"], "action": "SCMP_ACT_ERRNO"}]}`)
		h.StartAgent()
		run(h, h.Pod("pod",
			h.Container("plain"),
			secured(h, "minimal", v1.SecurityContext{
				Capabilities:             &v1.Capabilities{Drop: []v1.Capability{"ALL"}, Add: []v1.Capability{"NET_ADMIN"}},
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), SeccompProfile: &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault},
			}),
			secured(h, "fewer", v1.SecurityContext{Capabilities: &v1.Capabilities{Drop: []v1.Capability{"net_raw"}}}),
			secured(h, "all", v1.SecurityContext{Capabilities: &v1.Capabilities{Add: []v1.Capability{"ALL"}}}),
			secured(h, "privileged", v1.SecurityContext{Privileged: new(true)}),
			secured(h, "filtered", v1.SecurityContext{SeccompProfile: &v1.SeccompProfile{Type: v1.SeccompProfileTypeLocalhost, LocalhostProfile: new("no-uname.json")}}),
		))
		status := func(name string) string { return h.Evidence.Ask(name, "read", "/proc/self/status") }
		h.Contains(status("plain"), "CapEff:\t00000000a80425fb", "NoNewPrivs:\t0", "Seccomp:\t0")
		h.Contains(status("minimal"), "CapEff:\t0000000000001000", "CapBnd:\t0000000000001000", "NoNewPrivs:\t1", "Seccomp:\t2")
		h.Contains(status("fewer"), "CapEff:\t00000000a80405fb")
		_, err := h.Evidence.Try("minimal", "write", "/tmp/file=")
		h.Contains(errorText(err), "read-only file system")
		_, err = h.Evidence.Try("filtered", "uname", "")
		h.Contains(errorText(err), "operation not permitted")
		host.Equal(h, "unfiltered", h.Evidence.Ask("plain", "uname", ""), "Linux")

		_, err = h.Evidence.Try("plain", "mount", "/tmp")
		host.Equal(h, "a plain container can mount", err == nil, false)
		_, err = h.Evidence.Try("plain", "stat", "/dev/kmsg")
		host.Equal(h, "a plain container sees the node's devices", err == nil, false)
		h.Lacks(status("all"), "CapEff:\t00000000a80425fb", "CapEff:\t0000000000000000")
		h.Evidence.Ask("privileged", "mount", "/tmp")
		h.Evidence.Ask("privileged", "stat", "/dev/kmsg")
	})
}

func TestAppArmorIsAppliedOrRefused(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		profile := func(name string, kind v1.AppArmorProfileType) *v1.Pod {
			return h.Pod(name, secured(h, name, v1.SecurityContext{AppArmorProfile: &v1.AppArmorProfile{Type: kind}}))
		}
		run(h, profile("free", v1.AppArmorProfileTypeUnconfined))
		h.Apply(profile("confined", v1.AppArmorProfileTypeRuntimeDefault))
		if node.FindPowers().AppArmor {
			h.Contains(h.Evidence.Ask("confined", "read", "/proc/self/attr/current"), "-default (enforce)")
			h.Contains(h.Evidence.Ask("free", "read", "/proc/self/attr/current"), "unconfined")
		} else {
			h.Contains(h.AwaitPod("confined", hasReason("AppArmor")).Status.Message, "AppArmor is not enabled")
		}
	})
}

func TestNamespacesAndSysctls(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		shared, onHost, unsafe := h.Pod("shared", h.Container("one"), h.Container("two")), h.Pod("on-host"), h.Pod("unsafe")
		shared.Spec.ShareProcessNamespace = new(true)
		shared.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{
			{Name: "net.ipv4.ip_local_port_range", Value: "2000 3000"}, {Name: "kernel/shm_rmid_forced", Value: "1"},
		}}
		onHost.Spec.HostPID, onHost.Spec.HostIPC = true, true
		unsafe.Spec.SecurityContext = &v1.PodSecurityContext{Sysctls: []v1.Sysctl{{Name: "net.core.somaxconn", Value: "1024"}}}
		h.Apply(unsafe)
		run(h, shared, onHost)

		host.Equal(h, "net sysctl", h.Evidence.Ask("one", "read", "/proc/sys/net/ipv4/ip_local_port_range"), "2000\t3000\n")
		host.Equal(h, "IPC sysctl", h.Evidence.Ask("one", "read", "/proc/sys/kernel/shm_rmid_forced"), "1\n")
		host.Equal(h, "on the node", h.Read("/proc/sys/kernel/shm_rmid_forced"), "0\n")
		h.Contains(h.AwaitPod("unsafe", host.InPhase(v1.PodFailed)).Status.Message, "net.core.somaxconn is not among")

		for _, namespace := range []string{"/proc/self/ns/pid", "/proc/self/ns/ipc"} {
			own, err := os.Readlink(namespace)
			h.Must(err)
			host.Equal(h, "the node's "+namespace, h.Evidence.Ask("on-host", "link", namespace), own)
			h.Lacks(h.Evidence.Ask("one", "link", namespace), own)
		}
		host.Equal(h, "process 1", h.Evidence.Ask("one", "read", "/proc/1/cmdline"), "/pause\x00")
		agent.Crash(func() { h.Evidence.Exit("one", 1) })
		h.Evidence.AwaitNth("one start", 2)
		host.Equal(h, "shared after a restart", h.Evidence.Ask("one", "link", "/proc/self/ns/pid"), h.Evidence.Ask("two", "link", "/proc/self/ns/pid"))
		h.Evidence.Undisturbed("two")
		h.Delete("shared", "on-host", "unsafe")
		h.AwaitClean()
	})
}

func TestAdmission(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent("--max-pods=2")
		withPort := func(name string) *v1.Pod {
			container := withPreStop(webContainer(h, name), task("preStop", "--gated"))
			container.Ports[0].HostPort = 18080
			return h.Pod(name, container)
		}
		run(h, withPort("holder"))
		h.Apply(withPort("aspirant"), withResources(h.Pod("cpu"), "cpu=10000", ""), withResources(h.Pod("memory"), "memory=1Pi", ""),
			withResources(h.Pod("gpu"), "", "example.com/gpu=1"))
		h.Contains(h.AwaitPod("aspirant", hasReason("NodePorts")).Status.Message, "18080/TCP is held by pod default/holder-test-host")
		h.Contains(h.AwaitPod("cpu", hasReason("OutOfcpu")).Status.Message, "the pod needs 10000 of cpu")
		h.AwaitPod("memory", hasReason("OutOfmemory"))
		h.AwaitPod("gpu", hasReason("OutOfexample.com/gpu"))
		h.Delete("cpu", "memory", "gpu")

		run(h, withPolicy(h.Pod("job"), v1.RestartPolicyNever))
		h.Apply(h.Pod("third"))
		h.AwaitPod("third", hasReason("OutOfpods"))
		h.Evidence.Exit("job", 0)
		h.AwaitReady("third")
		h.Delete("third")
		h.AwaitGone("third")

		// A terminating pod holds its port until it is gone, even when only its labels are left to say so.
		agent.Crash(func() {
			h.Delete("holder")
			h.Run("rm", "-r", host.RootDir)
		})
		h.Evidence.Await("holder.preStop start")
		h.AwaitPod("aspirant", hasReason("NodePorts"))
		h.Evidence.Open("holder.preStop")
		inOrder(h, "holder gone", "aspirant start")
		host.Equal(h, "the port", fetch(h, host.Get, "http://127.0.0.1:18080/name"), "aspirant")
	})
}
