package vm

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/machine"
)

// The neighbour has no route to any pod, so it answers only what is masqueraded.
const neighbour = `ip netns add neighbour
	ip link add side type veth peer name eth0 netns neighbour
	ip address add 198.51.100.1/24 dev side; ip link set side up
	ip -n neighbour address add 198.51.100.2/24 dev eth0; ip -n neighbour link set eth0 up`

// TestWithoutTheExtensionsOfIPTables has a kernel like that of RHEL 10 without kernel-modules-extra.
func TestWithoutTheExtensionsOfIPTables(t *testing.T) {
	m := machine.Virtual(t)
	m.Shell(`find /lib/modules \( -name 'xt_*.ko*' -o -name 'ipt_*.ko*' -o -name 'iptable_*.ko*' -o -name 'nft_compat.ko*' \) -delete; depmod`)
	m.Reboot()
	m.Check.Contains(m.Shell("iptables -A FORWARD -m conntrack --ctstate NEW -j ACCEPT || true"), "missing kernel module")
	m.Shell(neighbour)
	install(m)
	check := func(name string, port int32) {
		pod := machine.Pod(name, 0)
		pod.Spec.Containers[0].Command = machine.Script(`trap 'exit 0' TERM; echo served >/index.html; busybox httpd -f -h / & wait`)
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: port}}
		m.Apply(pod)
		m.Await("berth-agent exec " + name + " -- busybox ping -c 1 -W 5 198.51.100.2")
		m.Await(fmt.Sprintf("ip netns exec neighbour busybox wget -q -O - http://198.51.100.1:%d/", port), "served")
	}
	m.Step("on the bridge", func(*machine.Machine) { check("bridged", 8080) })
	m.Step("in a cluster", func(m *machine.Machine) {
		m.Join()
		m.Await("ip route", "unreachable 10.58.")
		m.Shell("kubectl create service clusterip web --tcp=80")
		check("routed", 8081)
		m.Await("berth-agent exec routed -- busybox nslookup -type=a web.default.svc.cluster.local", "Address: 10.96.")
	})
	m.Check.Contains(m.Shell("berth-agent doctor || true"), "firewall       ok")
	m.Shell("berth-agent reset")
	m.Check.Lacks(m.Shell("nft list ruleset"), "berth")
}
