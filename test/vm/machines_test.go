package vm

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/machine"
)

func install(m *machine.Machine) {
	m.Install("berth-agent")
	m.Shell("cp " + machine.ImageArchive + " /var/lib/berth/images/")
}

func useRuntime(m *machine.Machine, runtime string) {
	if runtime == host.Docker {
		m.Shell("systemctl --quiet enable --now docker")
	}
	m.Shell("berth-agent reset; : >/evidence/log; echo 'runtime: " + runtime + "' >/etc/berth/agent.yaml; systemctl start berth-agent")
}

// TestWithoutTheMemoryController boots as Raspberry Pi OS does.
func TestWithoutTheMemoryController(t *testing.T) {
	m := machine.Virtual(t)
	m.KernelArgs = "cgroup_disable=memory"
	m.Reboot()
	m.Check.Lacks(m.Shell("cat /sys/fs/cgroup/cgroup.controllers"), "memory")
	m.Expect("cat /proc/sys/fs/inotify/max_user_instances", "128")
	install(m)
	for _, runtime := range []string{host.Containerd, host.Docker} {
		m.Step(runtime, func(m *machine.Machine) {
			useRuntime(m, runtime)
			m.Apply(machine.Pod("free", 0))
			m.Apply(limited("limited"))
			m.AwaitHeadline("Pods: 1 ready, 1 failed")
			m.Check.Contains(m.Status("limited").Message, "no memory cgroup", "cgroup_enable=memory")
			m.Await(`berth-agent pods | grep -E 'free.* [0-9.]+ ?[KM]i'`)
			m.Expect("cat /proc/sys/fs/inotify/max_user_instances", "1024")
			m.Shell("rm /etc/berth/manifests/*")
			m.AwaitHeadline("No pods")
		})
	}
}

const volumesScript = `echo >/scratch/a && echo >/memory/a && echo >/part/a && echo >/made/a && echo >/dev/termination-log &&
	busybox cat /login/password /etc/hosts /etc/resolv.conf && echo "usable by $(busybox cat /proc/self/attr/current)"; trap 'exit 0' TERM; busybox sleep 86400 & wait`

func TestWithSELinux(t *testing.T) {
	m := machine.VirtualWithSELinux(t)
	install(m)
	m.Write("/etc/docker/daemon.json", `{"selinux-enabled": true}`)
	m.Shell("rm -f /.autorelabel; setfiles -F -e /proc -e /sys -e /dev -e /run /etc/selinux/default/contexts/files/file_contexts /")
	// The policy allows containers nothing, so it is the labels that are checked.
	m.KernelArgs = "security=selinux enforcing=0"
	m.Reboot()
	useRuntime(m, host.Docker)
	pod := machine.Pod("confined", 0)
	main := &pod.Spec.Containers[0]
	main.Command, main.Lifecycle = machine.Script(volumesScript), nil
	main.VolumeMounts = []v1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}, {Name: "memory", MountPath: "/memory"}, {Name: "login", MountPath: "/login"},
		{Name: "other", MountPath: "/part", SubPath: "part"}, {Name: "made", MountPath: "/made"}, {Name: "evidence", MountPath: "/evidence"}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, host.HostPath("made", "/srv/made"),
		v1.Volume{Name: "other", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
		v1.Volume{Name: "memory", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}}},
		v1.Volume{Name: "login", VolumeSource: v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: "login"}}})
	m.Write("/etc/berth/manifests/login.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: open-sesame}}")
	m.Apply(pod)
	m.Await("berth-agent logs confined", "usable by system_u:system_r:container_t:")
	const labels = `cd /proc/$(docker inspect -f '{{.State.Pid}}' $(docker ps -qf name=berth_main))/root; stat -L -c '%C' `
	m.Expect(labels+"scratch/a memory/a part/a made/a login/password etc/hosts etc/resolv.conf dev/termination-log | cut -d: -f3 | sort | uniq -c | xargs", "8 container_file_t")
	m.Check.Lacks(m.Shell(labels+"evidence"), "container_file_t")

	m.Step("a folder of the node that is mounted within a volume keeps its label", func(m *machine.Machine) {
		m.Shell(`cd $(dirname $(find /var/lib/berth/pods -path '*scratch/a')); mkdir -p node /srv/node; touch /srv/node/file; mount --bind /srv/node node
			ln -s /srv/node link; touch new; chcon -t var_t new; docker kill $(docker ps -qf name=berth_main)`)
		m.Await(labels+"scratch/new", "container_file_t")
		m.Check.Lacks(m.Shell("stat -c %C /srv/node /srv/node/file; umount $(find /var/lib/berth/pods -path '*scratch/node')"), "container_file_t")
	})
	for _, runtime := range []string{host.Docker, host.Containerd} {
		m.Step("labels on "+runtime, func(m *machine.Machine) {
			useRuntime(m, runtime)
			m.Await("berth-agent logs confined", "usable by system_u:system_r:container_t:s0:c")
			chosen := machine.Pod("chosen", 0)
			chosen.Spec.SecurityContext = &v1.PodSecurityContext{SELinuxOptions: &v1.SELinuxOptions{Level: "s0:c12,c34"}}
			m.Apply(chosen)
			m.Await("berth-agent exec chosen -- busybox cat /proc/1/attr/current", "system_u:system_r:container_t:s0:c12,c34")
			m.Await(`stat -L -c %C /proc/$(grep -lazx NAME=chosen /proc/[0-9]*/environ | head -n 1 | cut -d/ -f3)/root/bin/busybox`, "container_file_t:s0:c12,c34")
			m.Shell("rm /etc/berth/manifests/chosen.json")
		})
	}
	m.Step("a policy without the type keeps no pod from starting", func(m *machine.Machine) {
		m.Shell("sed -i s/container_file_t/absent_t/ /etc/selinux/default/contexts/lxc_contexts")
		useRuntime(m, host.Containerd)
		m.Await("berth-agent logs confined", "usable by")
	})
}
