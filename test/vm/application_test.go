package vm

import (
	"strings"
	"testing"

	"berth/test/framework/example"
	"berth/test/framework/host"
	"berth/test/framework/machine"
)

func TestTheExampleReturnsWithoutANetwork(t *testing.T) {
	m := machine.VirtualWithExample(t)
	m.Install("berth-agent")
	for _, runtime := range []string{host.Containerd, host.Docker} {
		m.Step(runtime, func(m *machine.Machine) {
			m.Shell("rm -f /etc/berth/manifests/*; ln -sf ../uplink.service /etc/systemd/system/multi-user.target.wants/; systemctl start uplink")
			useRuntime(m, runtime)
			m.Shell("rm -rf /var/lib/berth-volumes; cp " + machine.ExampleImages + "/* /var/lib/berth/images/")
			application(m)
		})
	}
}

func application(m *machine.Machine) {
	files := example.Manifests(m.Check)
	for name, content := range files {
		// An emulated machine is too slow for a probe's usual second.
		m.Write("/etc/berth/manifests/"+name, strings.ReplaceAll(content, "readinessProbe:", "readinessProbe:\n            timeoutSeconds: 30"))
	}
	const clusterIP = "berth-agent describe svc/web | grep 'Cluster IP'"
	visit := func(address string) int {
		m.Check.T.Helper()
		m.Shell("berth-agent wait --timeout 4m")
		return example.Visit(m.Shell("busybox wget -q -O - http://" + address + example.Port))
	}
	host.Equal(m.Check, "the first visit", visit(host.NodeIP), 1)
	m.Shell("grep -E '^(berth|docker)-default ' /sys/kernel/security/apparmor/profiles")
	before := m.Shell(clusterIP)

	m.Shell("rm /etc/systemd/system/multi-user.target.wants/uplink.service")
	m.Reboot()
	m.Check.Lacks(m.Shell("ip route; ip -o link"), "default via", "uplink")
	host.Equal(m.Check, "the visit after a reboot", visit("127.0.0.1"), 2)
	m.Check.Contains(m.Shell("berth-agent logs db-0 --previous"), "ready to exit")
	m.Shell("sync")
	m.CutPower()
	host.Equal(m.Check, "the visit after a power cut", visit("127.0.0.1"), 3)
	m.Expect(clusterIP, before)
	m.Check.Contains(m.Shell("busybox wget -q -O - --header 'Host: visits.localhost' http://127.0.0.1"), example.Greeting)

	m.Write("/etc/berth/manifests/dump.yaml", strings.Replace(files["dump.yaml"], "30 2 * * *", "* * * * *", 1))
	m.Await("head -c 5 /var/lib/berth-volumes/*/data/visits.rdb", "REDIS")
}
