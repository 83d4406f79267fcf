package services

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestPodsReachEachOtherAcrossNodes(t *testing.T) {
	var earlyIP string
	onCluster(t, func(c *cluster) {
		for _, node := range c.nodes {
			node.Run("ip", "link", "set", "eth0", "mtu", "1400")
		}
		c.a.Apply(c.h.Pod("early", c.h.Container("early", "run", "--port=8080")))
		alone := c.a.StartAgent()
		earlyIP = c.a.AwaitReady("early").Status.PodIP
		alone.Stop(syscall.SIGTERM)
	}, func(c *cluster) {
		h, withPort := c.h, c.server("on-b", "web", c.b)
		withPort.Spec.Containers[0].Ports[0].HostPort = 8088
		addresses := c.run(c.server("on-a", "web", c.a), withPort, c.server("on-c", "web", c.c))
		for from, source := range addresses {
			for to, address := range addresses {
				c.awaitAnswer(from, "get", "http://"+address+":8080/peer", source)
				host.Equal(h, "a large answer", len(h.Evidence.Ask(from, "get", "http://"+address+":8080/bytes?arg=1000000")), 1000000)
				host.Equal(h, "a large datagram", h.Evidence.Ask(from, "udp", address+":8080"), to)
			}
			host.Equal(h, "the MTU", h.Evidence.Ask(from, "read", "/sys/class/net/eth0/mtu"), "1350\n")
			host.Equal(h, "a host port", h.Evidence.Ask(from, "get", "http://"+c.b.IP+":8088/name"), "on-b")
		}
		c.awaitAnswers(c.b.Get, "http://127.0.0.1:8088/name", "on-b")
		for _, node := range c.nodes {
			for name, address := range addresses {
				c.awaitAnswers(node.Get, "http://"+address+":8080/name", name)
			}
		}
		h.Contains(c.a.Run("ip", "route", "get", addresses["on-b"]), "via "+c.b.IP)
		h.Contains(c.a.Run("ip", "route", "get", addresses["on-c"]), "dev berth-vxlan")
		outside := h.ServePeer(host.LANAddress)
		host.Equal(h, "the source of outbound traffic", h.Evidence.Ask("on-b", "get", outside), c.b.IP)

		// The static pod from before the node had a range runs on, and can use the cluster.
		service := c.expose("web", "web", nil)
		c.awaitAnswers(c.from("early"), "http://"+service.Spec.ClusterIP+"/name", "on-a", "on-b", "on-c")
		host.Equal(h, "the early pod's address", c.a.AwaitReady("early").Status.PodIP, earlyIP)
		h.Evidence.Expect(1, "early start")

		c.a.Shell("ip link del berth-vxlan; ip link set eth0 down; ip link set eth0 up; ip route add default via " + host.LANAddress)
		c.awaitAnswers(c.from("on-a"), "http://web/name", "on-a", "on-b", "on-c")
		c.a.Run("ip", "route", "replace", "203.0.113.0/24", "via", host.LANAddress)
		c.a.Run("ip", "route", "del", "default")
		c.awaitAnswers(c.a.Get, "http://"+service.Spec.ClusterIP+"/name", "on-a", "on-b", "on-c")

		// A Node that comes back with another range gets its pods new addresses.
		c.c.Agent.Crash(func() {
			old := c.Kubectl("get", "node", "c", "-o", "jsonpath={.spec.podCIDR}")
			c.Kubectl("delete", "node", "c")
			c.KubectlWith(fmt.Sprintf(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"newcomer"},"spec":{"podCIDR":%q}}`, old), "create", "-f", "-")
		})
		moved := c.pods.Await("on-c", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.PodIP != addresses["on-c"] })
		h.Evidence.Expect(1, "on-c SIGTERM")
		c.awaitAnswer("on-b", "get", "http://"+moved.Status.PodIP+":8080/peer", addresses["on-b"])

		c.a.Agent.Stop(syscall.SIGTERM)
		h.Lacks(c.a.Run(host.Program("berth-agent"), append([]string{"reset"}, c.a.AgentFlags()...)...), "may still get new connections")
		left := c.a.Shell("ip -o link; ip route; iptables-save; nft list tables")
		h.Lacks(strings.ToLower(left), "berth", "10.58.")
	})
}

func TestAUsersCNIConfigurationWins(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.a.Write("/etc/cni/net.d/10-mine.conflist", `{"cniVersion": "0.4.0", "name": "mine", "plugins": [{"type": "ptp", "ipMasq": true,
			"ipam": {"type": "host-local", "subnet": "172.30.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	}, func(c *cluster) {
		addresses := c.run(c.server("client", "none", c.a), c.server("web", "web", c.a), c.server("elsewhere", "none", c.b))
		c.h.Contains(addresses["client"], "172.30.0.")
		c.expose("web", "web", nil)
		c.awaitAnswers(c.from("client"), "http://web/name", "web")

		// The firewall knows such pods by their addresses, also without their records.
		c.a.Agent.Crash(func() { c.a.Shell("rm /var/lib/cni/berth/*; nft delete table ip berth-guard-cluster") })
		c.h.Eventually(func() error { return host.Missing(c.a.Run("nft", "list", "tables"), "berth-guard-cluster") })
		c.awaitAnswers(c.from("client"), "http://web/name", "web")
		c.h.Lacks(c.a.Shell("ip -o link; ip route"), "berth-vxlan", "10.58.")
	})
}
