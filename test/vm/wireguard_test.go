package vm

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/machine"
)

const (
	// The node b has ufw's policy, and the virtual machine is its way to an outside one. The node c is behind NAT.
	buildSite = `echo 1 >/proc/sys/net/ipv4/ip_forward
		ip netns add outside
		ip link add side type veth peer name eth0 netns outside
		ip address add 198.51.100.1/24 dev side; ip link set side up
		ip -n outside address add 198.51.100.2/24 dev eth0; ip -n outside link set eth0 up; ip -n outside route add default via 198.51.100.1
		site add b 192.0.2.2 192.0.2.1
		ip -n b address add 192.0.2.102/24 dev eth0
		ip netns exec b sh -ec 'iptables -P INPUT DROP; iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -p icmp -j ACCEPT
			iptables -A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT; iptables -A INPUT -p tcp --dport 8080 -j ACCEPT'
		site router nat-c 192.0.2.3
		site add c 192.168.77.2 192.168.77.1 nat-c
		site boot b; site boot c`
	services = `
{apiVersion: v1, kind: Service, metadata: {name: on-b}, spec: {clusterIP: 10.96.0.20, type: NodePort, selector: {app: on-b}, ports: [{port: 8080, nodePort: 30020}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: host-b}, spec: {clusterIP: 10.96.0.21, type: NodePort, selector: {app: host-b}, ports: [{port: 8080, nodePort: 30021}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: on-c}, spec: {clusterIP: 10.96.0.30, selector: {app: on-c}, ports: [{port: 8080}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: host-c}, spec: {clusterIP: 10.96.0.31, selector: {app: host-c}, ports: [{port: 8080}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: on-machine}, spec: {selector: {app: on-machine}, ports: [{port: 8080}]}}`
	ingress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
  - {host: on-c.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: on-c, port: {number: 8080}}}}]}}
  - {host: host-b.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: host-b, port: {number: 8080}}}}]}}`
	// policyOfC takes the peer that it admits.
	policyOfC = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: on-c}
spec: {podSelector: {matchLabels: {app: on-c}}, ingress: [{from: [%s]}]}`
	// outsideWireGuard also leaves out the API's TLS, and the answer that WireGuard's port is closed.
	outsideWireGuard = "ip and not udp port 51890 and not tcp port 6443 and not igmp and not (icmp and icmp[0] == 3 and icmp[30:2] == 51890)"
	marker           = "in-the-clear"
	bigBytes         = 300_000
)

// path is a request from somewhere to a pod on another node.
type path struct{ name, from, to, pod string }

// webPod answers with its name, and has a file of many full packets.
func webPod(name, node string) *v1.Pod {
	pod := machine.Pod(name, 0)
	pod.Labels = map[string]string{"app": name}
	pod.Spec.NodeName, pod.Spec.HostNetwork = node, strings.HasPrefix(name, "host-")
	pod.Spec.Containers[0].Lifecycle = nil
	pod.Spec.Containers[0].Command = machine.Script(fmt.Sprintf(`trap 'exit 0' TERM; busybox mkdir /$NAME; echo $NAME >/$NAME/name
		busybox yes %s | busybox head -c %d >/$NAME/big; say start; busybox httpd -f -p 8080 -h /$NAME & wait`, marker, bigBytes))
	return pod
}

func (p path) fetch(file string) string {
	return fmt.Sprintf("site %s timeout 20 busybox wget -q -O - 'http://%s/%s?%s-%s'", p.from, p.to, file, marker, p.name)
}

func awaitPaths(m *machine.Machine, paths []path) {
	m.Check.T.Helper()
	for _, p := range paths {
		m.Await(p.fetch("name"), p.pod)
		m.Expect(p.fetch("big")+" | wc -c", fmt.Sprint(bigBytes))
	}
}

// awaitRefused is worth something only for paths that have just worked.
func awaitRefused(m *machine.Machine, paths ...path) {
	m.Check.T.Helper()
	for _, p := range paths {
		m.Await("! " + strings.Replace(p.fetch("name"), "timeout 20", "timeout 5", 1))
	}
}

// capture returns the markers that were on the wire meanwhile, and the first packets outside WireGuard.
func capture(m *machine.Machine, meanwhile func()) (markers, packets string) {
	m.Check.T.Helper()
	m.Shell("rm -f /tmp/wire; systemd-run --quiet --collect --unit=capture tcpdump -Z root --immediate-mode -U -B 32768 -i uplink -w /tmp/wire")
	m.Await("test -e /tmp/wire")
	meanwhile()
	// The capture has all before this one, which is not IP.
	m.Await("busybox arping -c 1 -w 1 -I uplink 192.0.2.250 || true; tcpdump -nr /tmp/wire arp host 192.0.2.250", "192.0.2.250")
	m.Shell("systemctl stop capture")
	return m.Shell("grep -aoE '" + marker + "[a-z-]*' /tmp/wire | sort -u"),
		m.Shell("tcpdump -nr /tmp/wire '" + outsideWireGuard + "' 2>/dev/null | head")
}

func expectClear(m *machine.Machine, paths []path) {
	m.Check.T.Helper()
	markers, _ := capture(m, func() { awaitPaths(m, paths) })
	for _, p := range paths {
		m.Check.Contains(markers+"\n", marker+"-"+p.name+"\n")
	}
}

func expectNothingClear(m *machine.Machine, meanwhile func()) {
	m.Check.T.Helper()
	markers, packets := capture(m, meanwhile)
	host.Equal(m.Check, "the markers on the wire", markers, "")
	host.Equal(m.Check, "the packets outside WireGuard", packets, "")
	m.Expect("tcpdump -c 1 -nr /tmp/wire udp port 51890 2>/dev/null | wc -l", "1")
}

func setWireGuard(m *machine.Machine, on bool) {
	m.Shell(fmt.Sprintf("echo 'wireguard: %t' >/etc/berth/controlplane.yaml; systemctl restart berth-controlplane", on))
}

const wireGuardLeftovers = "set +e; ip -o link | grep berth-wg; ip rule | grep 'proto 190'; ip route show table all | grep 51890; nft list tables | grep wireguard; ls /var/lib/berth | grep wireguard; true"

func TestWireGuard(t *testing.T) {
	m := machine.VirtualWithTcpdump(t)
	m.Write("/usr/local/bin/site", m.Check.Read("testdata/site.sh"))
	m.Shell("chmod +x /usr/local/bin/site; echo 1 >/proc/sys/net/ipv4/ip_forward; echo net.ipv4.ip_forward=1 >/etc/sysctl.d/router.conf")
	install(m)
	m.Join()
	m.Shell(buildSite)
	join := m.Shell("berth-controlplane token create 2>/dev/null")
	m.Shell("for node in b c; do site on $node " + join + "; site agent $node; done")
	pods := map[string]string{"on-machine": "machine", "on-b": "b", "host-b": "b", "on-c": "c", "host-c": "c"}
	manifests := "---" + services
	for name, node := range pods {
		manifests += "\n---\n" + host.JSON(m.Check, webPod(name, node))
	}
	apply(m, manifests)
	expectStarts := func(m *machine.Machine, words string) {
		for name := range pods {
			m.AwaitSaid(name, words)
		}
	}
	expectStarts(m, "start")
	addressOf := func(pod string) string {
		return m.Shell("site inside "+pod+` ip -4 -o address show dev eth0 | sed 's/.*inet \([0-9.]*\).*/\1/'`) + ":8080"
	}
	onMachine, onB, onC := addressOf("on-machine"), addressOf("on-b"), addressOf("on-c")
	onTheLink := []path{
		{"pod-to-pod", "inside on-machine", onB, "on-b"},
		{"pod-to-pod-back", "inside on-b", onMachine, "on-machine"},
		{"pod-to-service", "inside on-machine", "10.96.0.20:8080", "on-b"},
		{"node-to-pod", "on machine", onB, "on-b"},
		{"node-to-service", "on machine", "10.96.0.20:8080", "on-b"},
		{"node-to-node", "on machine", "192.0.2.2:8080", "host-b"},
		{"node-to-node-port", "on machine", "192.0.2.2:30020", "on-b"},
		{"node-to-host-service", "on machine", "10.96.0.21:8080", "host-b"},
		{"pod-to-node", "inside on-machine", "192.0.2.2:8080", "host-b"},
		{"pod-to-host-service", "inside on-machine", "10.96.0.21:8080", "host-b"},
		{"outside-to-pod", "on machine ip netns exec outside", "198.51.100.1:30020", "on-b"},
		{"outside-to-host-service", "on machine ip netns exec outside", "198.51.100.1:30021", "host-b"},
	}
	throughNAT := []path{
		{"out-of-nat", "inside on-c", onB, "on-b"},
		{"into-nat", "inside on-b", onC, "on-c"},
		{"node-into-nat", "on machine", "10.96.0.30:8080", "on-c"},
		{"host-service-in-nat", "inside on-b", "10.96.0.31:8080", "host-c"},
	}
	all := append(throughNAT, onTheLink...)

	m.Step("off", func(m *machine.Machine) {
		expectClear(m, onTheLink)
		m.Expect(wireGuardLeftovers, "")
	})
	m.Step("switched on", func(m *machine.Machine) {
		setWireGuard(m, true)
		m.Await("for node in machine b c; do site on $node ip link show berth-wg; done")
		expectNothingClear(m, func() { awaitPaths(m, all) })
		expectStarts(m, "start")
		m.Await("site on b berth-agent doctor || true", "with a session to each of 2 other nodes")
		m.Expect("kubectl exec on-c -- busybox cat /on-c/name", "on-c")
		for _, from := range []string{"on b", "on c", "inside on-b", "inside on-c"} {
			m.Await(path{from: from, to: "10.96.0.1:443"}.fetch("")+" || true", "400 Bad Request")
		}
		// As metrics-server does, through the firewall of b.
		m.Await(path{from: "inside on-c", to: "192.0.2.2:10250"}.fetch("")+" || true", "400 Bad Request")
		key := m.Shell(`sed 's/.*"privateKey":"\([^"]*\)".*/\1/' /srv/b/berth/wireguard-key.json`)
		m.Check.Lacks(m.Shell("journalctl -o cat -u agent-b -u berth-controlplane; kubectl get nodes -o yaml"), key, "cannot set every route")
	})
	m.Step("the machines' other traffic goes on", func(m *machine.Machine) {
		m.Shell("site on b busybox ping -c 1 -W 10 198.51.100.2")
		m.Expect("ip netns exec outside timeout 20 busybox wget -q -O - http://192.0.2.2:8080/name", "host-b")
		m.Expect("timeout 20 busybox wget -q -O - http://192.0.2.102:8080/name", "host-b")
	})
	m.Step("an Ingress and a NetworkPolicy", func(m *machine.Machine) {
		byIngress := path{"ingress", "on machine ip netns exec outside", "on-c.test", "on-c"}
		friend := path{"friend", "inside on-machine", onC, "on-c"}
		node := path{"node", "on machine", onC, "on-c"}
		strangers := []path{{"pod", "inside on-b", onC, "on-c"}, {"service", "inside on-b", "10.96.0.30:8080", "on-c"}, node}
		m.Shell("echo 198.51.100.1 on-c.test host-b.test >>/etc/hosts")
		apply(m, ingress)
		expectNothingClear(m, func() {
			awaitPaths(m, append(strangers, friend, byIngress, path{"ingress-to-host", byIngress.from, "host-b.test", "host-b"}))
			apply(m, fmt.Sprintf(policyOfC, "{podSelector: {matchLabels: {app: on-machine}}}"))
			awaitRefused(m, append(strangers, byIngress)...)
			awaitPaths(m, []path{friend})
			apply(m, fmt.Sprintf(policyOfC, "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}"))
			awaitPaths(m, []path{byIngress})
			awaitRefused(m, append(strangers, friend)...)
			apply(m, fmt.Sprintf(policyOfC, "{ipBlock: {cidr: 192.0.2.1/32}}"))
			awaitPaths(m, []path{node})
			awaitRefused(m, strangers[0], friend)
			m.Shell("kubectl delete networkpolicy/on-c ingress/web")
			awaitPaths(m, strangers)
		})
	})
	m.Step("a drain reaches a node behind NAT", func(m *machine.Machine) {
		// Under emulation, the default can pass before the control plane has acted.
		m.Shell("site on b sh -c 'echo drain-timeout: 60s >/etc/berth/agent.yaml'; systemctl stop agent-b; site agent b")
		late := webPod("late", "b")
		late.Labels["app"] = "on-b"
		expectNothingClear(m, func() {
			m.Create(late)
			m.AwaitSaid("late", "start")
			m.Await("kubectl get endpointslices -l kubernetes.io/service-name=on-b -o yaml", "name: late")
			m.Check.Contains(m.Shell("site inside late ip link show eth0"), "mtu 1440")
			m.Shell("site on c nft 'add table ip count; add chain ip count out { type filter hook output priority 0; }; add rule ip count out udp sport 10251 counter'")
			m.Shell("kubectl delete pod late")
		})
		m.Check.Lacks(m.Shell("site on c nft list table ip count"), "packets 0 ")
		m.Check.Lacks(m.Shell("kubectl get events"), "DrainIncomplete")
	})
	m.Step("without the agents", func(m *machine.Machine) {
		m.Shell("systemctl stop berth-agent agent-b agent-c")
		expectNothingClear(m, func() {
			awaitPaths(m, append(throughNAT, onTheLink[0]))
			// Each layer holds without the other.
			m.Shell("site on b nft delete table ip berth-guard-wireguard; site on b ip link delete berth-wg; ip rule flush protocol 190")
			awaitRefused(m, onTheLink[0], onTheLink[1], onTheLink[5], onTheLink[8], onTheLink[11], path{"", "on b", "192.0.2.1:8080", ""})
			m.Shell("rm /srv/c/berth/wireguard-key.json; systemctl start berth-agent; site agent b; site agent c")
			awaitPaths(m, all)
		})
		m.Shell("nft flush ruleset; ip rule flush protocol 190")
		m.Await("nft list tables; ip rule", "berth-guard-wireguard", "lookup 51890")
		awaitPaths(m, onTheLink)
		expectStarts(m, "start")
	})
	m.Step("a reboot without the control plane", func(m *machine.Machine) {
		m.Shell("systemctl --quiet disable berth-controlplane; sync; : >/evidence/log; sync")
		m.CutPower()
		expectNothingClear(m, func() {
			m.Shell(buildSite + "; site agent b; site agent c")
			awaitPaths(m, all)
		})
		m.Shell("systemctl --quiet enable --now berth-controlplane; : >/evidence/log")
	})
	m.Step("two nodes behind NAT", func(m *machine.Machine) {
		// It even has the address of c.
		m.Shell("site router nat-d 192.0.2.4; site add d 192.168.77.2 192.168.77.1 nat-d; site boot d")
		m.Shell("site on d " + join + "; site agent d")
		const ready = "site on d busybox nc 127.0.0.1 10255 <<END\nGET /readyz HTTP/1.0\n\nEND"
		m.Await(ready, "WireGuard does not get through to node c (192.168.77.2); open UDP port 51890")
		m.Await(path{"", "on d", onB, ""}.fetch("name"), "on-b")
		m.Shell("ip netns exec nat-d nft add rule ip router in iifname eth0 udp dport 51890 dnat to 192.168.77.2")
		m.Await(path{"", "on d", onC, ""}.fetch("name"), "on-c")
		m.Await(ready, "[+]peers ok")

		m.Shell("systemctl stop agent-d; site on d berth-agent reset --cgroup-root=/d; kubectl delete node d")
		m.Expect("site on d sh -c \""+wireGuardLeftovers+"\"", "")
	})
	m.Step("switched off", func(m *machine.Machine) {
		setWireGuard(m, false)
		m.Await(`echo "[$(for node in machine b c; do site on $node sh -c "`+wireGuardLeftovers+`"; done)]"`, "[]")
		expectClear(m, onTheLink)
		m.Check.Lacks(m.Shell("kubectl get nodes -o yaml"), "io.berth.wireguard")
		expectStarts(m, "")
	})
}
