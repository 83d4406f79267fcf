package vm

import (
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/machine"
)

// podCgroups are systemd's slices here, whose limits must outlast its reload.
func podCgroups(m *machine.Machine) {
	pod := machine.Pod("resized", 0)
	pod.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: host.Resources("cpu=100m"), Limits: host.Resources("cpu=250m memory=32Mi")}
	m.Create(pod)
	m.AwaitHeadline("Pods: 1 ready")
	const inSlice = "cd /sys/fs/cgroup/berth.slice/berth-burstable.slice/berth-burstable-pod*.slice; "
	m.Expect("systemctl daemon-reload; "+inSlice+"cat memory.max cpu.max cpu.weight ../cpu.weight", "33554432\n25000 100000\n4\n4")

	resize := func(limits string) {
		m.Shell(`kubectl patch pod resized --subresource=resize -p '{"spec":{"containers":[{"name":"main","resources":{"limits":` + limits + `}}]}}'`)
	}
	const limits = "cat memory.max cpu.max *.scope/memory.max *.scope/cpu.max | grep -v max | sort | uniq -c | xargs"
	for _, step := range [][2]string{
		{`{"cpu":"1","memory":"64Mi"}`, "2 100000 100000 2 67108864"},
		{`{"cpu":"200m","memory":"48Mi"}`, "2 20000 100000 2 50331648"},
	} {
		resize(step[0])
		m.Await(inSlice+limits, step[1])
		m.Expect("systemctl daemon-reload; "+inSlice+limits, step[1])
	}
	m.ExpectSaid("resized", "start")
	m.Shell("kubectl delete pod resized; rm /evidence/log")
	m.Await("! systemctl list-units --all --no-legend 'berth-*pod*.slice' | grep ' active '")
}

// userNamespaces needs a kernel from 5.19 and before 6.3, which can shift the owners on a disk but not in memory.
func userNamespaces(m *machine.Machine) {
	pod := machine.Pod("own-users", 0)
	pod.Spec.HostUsers = new(false)
	m.Apply(pod)
	m.AwaitSaid("own-users", "start")
	m.Shell("berth-agent exec own-users -- busybox cat /proc/self/uid_map | grep -E '^ *0 +1[0-9]{9} +65536$'")
	pod.Name = "in-memory"
	pod.Spec.Volumes[1].EmptyDir.Medium = v1.StorageMediumMemory
	m.Apply(pod)
	m.Await("berth-agent pods", "needs Linux 6.4")
	m.Shell("rm /etc/berth/manifests/*")
	m.AwaitHeadline("No pods")
	m.Shell("rm /evidence/log")
}

// devices is for cgroup v2, where a program of the kernel decides what may be opened.
func devices(m *machine.Machine) {
	const device = "/dev/kmsg"
	for name, kind := range map[string]v1.HostPathType{"typed": v1.HostPathCharDev, "untyped": v1.HostPathUnset} {
		pod := machine.Pod(name, 0)
		pod.Spec.Volumes[1].VolumeSource = v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: device, Type: &kind}}
		pod.Spec.Containers[0].Command = machine.Script(`trap 'exit 0' TERM; (echo $NAME >/scratch) && say opened || say refused; busybox sleep 86400 & wait`)
		m.Apply(pod)
	}
	m.AwaitSaid("typed", "opened")
	m.AwaitSaid("untyped", "refused")
	m.Shell("rm /etc/berth/manifests/*")
	m.AwaitHeadline("No pods")
	m.Shell("rm /evidence/log")
}
