// Package vm runs the packages on Debian's kernel with cgroup v2, on both runtimes.
package vm

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/cgroup"
	"berth/test/framework/host"
	"berth/test/framework/machine"
)

func TestVirtualMachine(t *testing.T) {
	m := machine.Virtual(t)
	m.Expect("stat -f -c %T /sys/fs/cgroup", "cgroup2fs")
	m.Install("berth-agent")
	m.Shell("cp " + machine.ImageArchive + " /var/lib/berth/images/")
	m.Join()
	t.Log(m.Shell("uname -r; systemctl --version | head -n 1; containerd --version"))
	for _, runtime := range []string{host.Containerd, host.Docker} {
		m.Step(runtime, func(m *machine.Machine) {
			if runtime == host.Docker {
				t.Log(m.Shell("systemctl --quiet enable --now docker; docker info -f 'Docker {{.ServerVersion}} with the {{.CgroupDriver}} driver'"))
			}
			m.Shell("berth-agent reset --keep-credentials; echo 'runtime: " + runtime + "' >/etc/berth/agent.yaml; systemctl start berth-agent")
			m.Step("limits", func(m *machine.Machine) { limits(m, runtime) })
			m.Step("pod cgroups", podCgroups)
			m.Step("devices", devices)
			if runtime == host.Containerd {
				m.Step("user namespaces", userNamespaces)
			}
			m.Step("secrets", secrets)
			m.Step("leftovers", leftovers)
			m.Step("out of memory", outOfMemory)
			m.Step("shutdown", machine.CheckShutdown)
			m.Step("shutdown without the agent", machine.CheckShutdownWithoutAgent)
		})
	}
	m.Step("reset leaves others' containers", reset)
}

func limited(name string) *v1.Pod {
	pod := machine.Pod(name, 0)
	pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("32Mi"), v1.ResourceCPU: resource.MustParse("250m")}
	return pod
}

func limits(m *machine.Machine, runtime string) {
	pod := limited("limited")
	pod.Spec.Containers[0].Command = machine.Script(`trap 'exit 0' TERM; while :; do :; done`)
	m.Apply(pod)
	m.AwaitHeadline("Pods: 1 ready")
	scheme, id, _ := strings.Cut(m.Status("limited").ContainerStatuses[0].ContainerID, "://")
	host.Equal(m.Check, "the runtime", scheme, runtime)
	inCgroup := fmt.Sprintf("cd /sys/fs/cgroup/berth.slice/berth-pod*.slice/*-%s.scope; ", cgroup.NameOf(id))
	m.Expect(inCgroup+"cat memory.max cpu.max memory.swap.max memory.oom.group", "33554432\n25000 100000\n0\n1")
	// systemd writes its own idea of the limits at a reload, as in every upgrade. Docker tells it only the first two.
	m.Expect("systemctl daemon-reload; "+inCgroup+"cat memory.max cpu.max", "33554432\n25000 100000")
	if runtime == host.Containerd {
		m.Expect(inCgroup+"cat memory.swap.max memory.oom.group", "0\n1")
	}
	m.Await(inCgroup + "grep 'nr_throttled [1-9]' cpu.stat")
	const series = `kubectl get --raw /api/v1/nodes/machine/proxy/metrics/cadvisor | awk '/container="main"/ && $NF > 0 {sub(/{.*/, ""); print}'`
	m.Await(series, "container_cpu_usage_seconds_total", "container_cpu_cfs_throttled_periods_total", "container_spec_cpu_quota",
		"container_memory_working_set_bytes", "container_memory_rss", "container_spec_memory_limit_bytes", "container_processes")
	m.Await(`kubectl top pods --no-headers | grep -E '^limited-machine +[1-9][0-9]*m'`)
	m.Await(`berth-agent pods | grep -E 'limited.* [0-9.]+ ?[KM]i'`)
	m.Shell("rm /etc/berth/manifests/*")
	m.AwaitHeadline("No pods")
}

// secrets needs a kernel before 6.4, such as Debian 12's, to see the ramfs.
func secrets(m *machine.Machine) {
	pod := machine.Pod("secret", 0)
	pod.Spec.SecurityContext = &v1.PodSecurityContext{FSGroup: new(int64(77))}
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "login", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "login"}}})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: "login", MountPath: "/login"})
	m.Write("/etc/berth/manifests/login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: open-sesame}}")
	m.Apply(pod)
	m.AwaitHeadline("Pods: 1 ready")
	m.Shell(`berth-agent exec secret -- busybox cat /proc/self/mounts | grep -E '/login (tmpfs ro,.*noswap|ramfs ro,)'`)
	m.Expect(`berth-agent exec secret -- sh -c 'busybox stat -L -c %g /login /login/password; busybox cat /login/password'`, "77\n77\nopen-sesame")
	m.Expect("cat /sys/fs/cgroup/system.slice/berth-agent.service/memory.swap.max", "0")
	m.Shell("rm /etc/berth/manifests/* /evidence/log")
	m.AwaitHeadline("No pods")
}

// leftovers depends on the kernel's mount calls, and on the names of cgroups.
func leftovers(m *machine.Machine) {
	pod := machine.Pod("nested", 0)
	main := &pod.Spec.Containers[0]
	main.SecurityContext = &v1.SecurityContext{Privileged: new(true)}
	main.VolumeMounts = append(main.VolumeMounts,
		v1.VolumeMount{Name: "shared", MountPath: "/shared", MountPropagation: new(v1.MountPropagationBidirectional)},
		v1.VolumeMount{Name: "scratch", MountPath: "/shared/inner"})
	pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("shared", "/srv/shared"))
	m.Apply(pod)
	m.AwaitHeadline("Pods: 1 ready")
	m.Shell("berth-agent exec nested -- sh -c 'busybox mkdir /shared/own; busybox mount -t tmpfs pod-made /shared/own'")
	m.Expect("grep -o ' /srv/shared[^ ]*' /proc/self/mounts; umount /srv/shared/own; rmdir /srv/shared/own", "/srv/shared/own")
	const sleeping = `grep -qasP '^busybox\x00sleep\x00556' /proc/[0-9]*/cmdline`
	m.Shell("systemd-run --quiet --unit=client berth-agent exec nested -- sh -c 'busybox sleep 556 | busybox cat'")
	m.Await(sleeping)
	m.Shell("systemctl stop client; systemctl reset-failed")
	m.Await("! " + sleeping)
	m.Shell("rm /etc/berth/manifests/*")
	m.AwaitHeadline("No pods")
	m.Shell("rm /evidence/log")
}

func outOfMemory(m *machine.Machine) {
	// The hog is a child, so the container ends only if the kernel kills all of it.
	pod := limited("hog")
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	pod.Spec.Containers[0].Command = machine.Script(`until [ -e /evidence/go ]; do busybox sleep 1; done; busybox tail /dev/zero; busybox sleep 86400`)
	m.Apply(pod)
	m.AwaitHeadline("Pods: 1 ready")
	m.Shell("touch /evidence/go")
	m.AwaitHeadline("Pods: 1 failed")
	exit := m.Status("hog").ContainerStatuses[0].State.Terminated
	host.Equal(m.Check, "the exit", fmt.Sprint(exit.Reason, " ", exit.ExitCode), "OOMKilled 137")
	m.Expect("systemctl list-units --failed --no-legend '*.scope'", "")
	m.Shell("rm /etc/berth/manifests/* /evidence/go")
	m.AwaitHeadline("No pods")
}

func reset(m *machine.Machine) {
	m.Apply(machine.Pod("ours", 0))
	m.AwaitSaid("ours", "start")
	m.Shell("docker run -d --name theirs " + machine.Image + " /bin/busybox sleep 86400; berth-agent reset")
	m.ExpectSaid("ours", "start hook hooked term")
	m.Expect("docker ps -a --format '{{.Names}} {{.State}}'; docker images --format '{{.Repository}}:{{.Tag}}'", "theirs running\n"+machine.Image)
	firewall := m.Shell("nft list ruleset")
	m.Check.Contains(firewall, "chain DOCKER")
	m.Check.Lacks(strings.ToLower(firewall), "berth")
}
