package services

import (
	"fmt"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

// onTwoNodes has a and b on one link, unless prepare changes that.
func onTwoNodes(t *testing.T, prepare, test func(*cluster)) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h, a: h.AddNode("a", host.Containerd), b: h.AddNode("b", host.Containerd)}
		c.nodes, c.ControlPlane = []*host.Node{c.a, c.b}, h.StartControlPlane()
		c.pods = h.PodsOf(c.Client)
		prepare(c)
		for _, node := range c.nodes {
			node.Shell("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
			node.Join(c.ControlPlane)
		}
		test(c)
	})
}

// awaitPodTraffic waits until the pods on-a and on-b reach each other with their own addresses.
func (c *cluster) awaitPodTraffic(addresses map[string]string) {
	c.h.T.Helper()
	c.awaitAnswer("on-a", "get", "http://"+addresses["on-b"]+":8080/peer", addresses["on-a"])
	c.awaitAnswer("on-b", "get", "http://"+addresses["on-a"]+":8080/peer", addresses["on-b"])
}

// Node a sees b on its own link, and b reaches a's node address through a gateway.
func TestANodeBehindAnotherAgreesWithItOnAPath(t *testing.T) {
	onTwoNodes(t, func(c *cluster) {
		holder := c.b.Start("sleep", "infinity")
		c.h.Eventually(func() error { return host.Missing(c.h.Read(fmt.Sprint("/proc/", holder.PID(), "/comm")), "sleep") })
		c.b.Run("ip", "link", "del", "eth0")
		c.a.Shell(`ip link add inner type veth peer name eth0 netns "$1"; ip address add 203.0.113.1/24 dev inner; ip link set inner up
			echo 1 >/proc/sys/net/ipv4/ip_forward`, fmt.Sprint(holder.PID()))
		c.b.Shell(`ip address add 203.0.113.2/24 dev eth0; ip link set eth0 up; ip route add default via 203.0.113.1`)
		c.h.Run("ip", "route", "add", "203.0.113.0/24", "via", c.a.IP)
	}, func(c *cluster) {
		c.awaitPodTraffic(c.run(c.server("on-a", "web", c.a), c.server("on-b", "web", c.b)))
	})
}

func TestNodesFindThePathThatWorksAndNameAPeerWithoutOne(t *testing.T) {
	// As a cloud does, the link passes only the machines' own addresses.
	filter := func(c *cluster, rule string) {
		c.h.Run("nft", "add table bridge cloud; flush table bridge cloud; add chain bridge cloud link { type filter hook forward priority 0; }; add rule bridge cloud link "+rule)
	}
	const foreignSenders = "ip saddr != 198.51.100.0/24 drop"
	onTwoNodes(t, func(c *cluster) { filter(c, foreignSenders) }, func(c *cluster) {
		h, addresses := c.h, c.run(c.server("on-a", "web", c.a), c.server("on-b", "web", c.b))
		c.awaitPodTraffic(addresses)

		// A restart of the agent keeps the path, and an agent that is away changes none.
		h.Evidence.Ask("on-a", "start-load", "http://"+addresses["on-b"]+":8080/name")
		c.b.Agent.Stop(syscall.SIGKILL)
		c.a.Agent.Crash(func() {})
		c.a.AwaitStatus("/readyz", "[+]peers ok")
		c.b.Agent.Crash(func() {})
		c.b.AwaitStatus("/readyz", "[+]peers ok")
		h.Contains(h.Evidence.Ask("on-a", "stop-load", ""), " 0 failed")

		h.Run("nft", "add rule bridge cloud link udp dport 4789 drop")
		// These probe at once, where the running ones would within 10 s.
		c.a.Agent.Crash(func() {})
		c.b.Agent.Crash(func() {})
		named := "no path works to the pods of node b (" + c.b.IP + ")"
		c.a.AwaitStatus("/readyz", "[-]peers failed: "+named)
		c.AwaitKubectl("describe node a", "PeersUnreachable", named)
		h.Contains(c.Kubectl("get", "node", "a"), " Ready ")
		h.Contains(c.a.Status("/page/overview"), named)
		report, _ := c.a.Try(host.Program("berth-agent"), "doctor")
		h.Contains(report, named, "remedy: open UDP port 4789")

		filter(c, "udp dport 4789 drop")
		c.awaitPodTraffic(addresses)
		h.Eventually(func() error {
			conditions := c.Kubectl("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="PeersUnreachable")].message}`)
			return host.Missing("<"+conditions+c.a.Shell("ip -o link | grep vxlan || true")+">", "<>")
		})
	})
}
