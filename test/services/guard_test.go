package services

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// datagramsOf counts those that a pod has received.
func (c *cluster) datagramsOf(pod string) (count int) {
	snmp := c.h.Evidence.Ask(pod, "read", "/proc/net/snmp")
	_, err := fmt.Sscanf(snmp[strings.LastIndex(snmp, "\nUdp: "):], "\nUdp: %d", &count)
	c.h.Must(err)
	return count
}

// dialUDP opens a flow from one of a machine's addresses, or with "" from any.
func dialUDP(from *host.Host, source, to string) (flow net.Conn) {
	from.Must(from.InNetwork(func() (err error) {
		flow, err = (&net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(source)}}).Dial("udp4", to)
		return err
	}))
	from.T.Cleanup(func() { _ = flow.Close() })
	return flow
}

func answersDrain(from *host.Host, node *host.Node) bool {
	flow := dialUDP(from, "", node.IP+":10251")
	_, err := flow.Write(append([]byte{'Q', 1}, make([]byte, 22)...))
	from.Must(err)
	from.Must(flow.SetReadDeadline(time.Now().Add(time.Second)))
	_, err = flow.Read(make([]byte, 24))
	return err == nil
}

func nth(prefix netip.Prefix, n byte) string {
	address := prefix.Addr().As4()
	address[3] += n
	return netip.AddrFrom4(address).String()
}

func TestANeighbourReachesOnlyWhatTheClusterPublishes(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.c.UseLegacyIPTables()
		c.c.Run("iptables", "-P", "FORWARD", "DROP")
		// This node sends from another address than its Node's.
		c.b.Shell(`ip addr flush dev eth0; ip addr add 198.51.100.77/24 dev eth0; ip addr add "$1/24" dev eth0; ip route add default via "$2"`, c.b.IP, host.LANAddress)
		c.b.Write("/etc/berth/agent.yaml", "node-ip: "+c.b.IP+"\n")
	}, func(c *cluster) {
		h, published := c.h, c.server("on-a", "web", c.a)
		published.Spec.Containers[0].Ports[1].HostPort = 8088
		addresses := c.run(published, c.server("on-b", "other", c.b), c.server("on-c", "other", c.c))
		service := c.expose("web", "web", func(s *v1.ServiceSpec) { s.Type = v1.ServiceTypeNodePort })
		clusterIP, podA, podC := "http://"+service.Spec.ClusterIP+"/name", "http://"+addresses["on-a"]+":8080/name", "http://"+addresses["on-c"]+":8080/name"
		for _, node := range c.nodes {
			c.awaitAnswers(host.Get, fmt.Sprintf("http://%s:%d/name", node.IP, service.Spec.Ports[0].NodePort), "on-a")
			c.awaitAnswers(node.Get, podA, "on-a")
			c.awaitAnswers(c.from("on-"+node.Name), podC, "on-c")
		}
		host.Equal(h, "whether a node gets an answer from the drain port", answersDrain(c.b.Host, c.a), true)
		host.Equal(h, "whether the node takes a pod for an IPv6 router", c.a.Shell("cat /proc/sys/net/ipv6/conf/veth*/accept_ra"), "0")

		rangeA, rangeC := c.rangeOf(c.a), c.rangeOf(c.c)
		c.a.Shell("for link in all eth0 berth-vxlan; do echo 0 >/proc/sys/net/ipv4/conf/$link/rp_filter; done")
		h.Shell(`node=$1; shift; for to; do ip route add "$to" via "$node"; done`, c.a.IP, rangeA.String(), service.Spec.ClusterIP, "169.254.53.53", c.rangeOf(c.b).String())
		h.Run("ip", "route", "add", rangeC.String(), "via", c.c.IP)
		closed := []string{podA, podC, "http://" + addresses["on-b"] + ":8080/name", clusterIP, "http://169.254.53.53:53", "http://169.254.53.53:10253", "http://" + nth(rangeA, 1) + ":10250"}
		h.Unanswered("from a neighbour", host.Get, closed...)
		host.Equal(h, "whether a neighbour gets an answer from the drain port", answersDrain(h, c.a), false)

		// These need no answer to do harm, so the pod counts what arrives.
		before := c.datagramsOf("on-a")
		send := func(source string) {
			_, err := dialUDP(h, source, addresses["on-a"]+":8080").Write([]byte("who"))
			h.Must(err)
		}
		for _, borrowed := range []string{nth(rangeA, 200), nth(rangeC, 200)} {
			h.Run("ip", "addr", "add", borrowed, "dev", "lo")
			send(borrowed)
			h.Run("ip", "addr", "del", borrowed, "dev", "lo")
		}
		h.Shell(`ip link add stray type vxlan id 190 remote "$1" dstport 4789; ip link set stray up
			ip route add "$2" dev stray; ip neigh add "$2" lladdr "$3" dev stray`,
			c.a.IP, addresses["on-a"], c.a.Shell(`ip -br link show berth-vxlan | awk '{print $3}'`))
		send("")
		h.Run("ip", "link", "del", "stray")
		awaitDatagram(h, dialUDP(h, "", c.a.IP+":8088"), "on-a")
		host.Equal(h, "datagrams that reached the pod, of which one came by its host port", c.datagramsOf("on-a")-before, 1)

		c.b.Run("iptables", "-I", "DOCKER-USER", "-s", addresses["on-b"], "-j", "DROP")
		h.Unanswered("past DOCKER-USER", c.from("on-b"), podA, clusterIP)

		c.a.Run("nft", "flush", "ruleset")
		c.awaitAnswers(c.from("on-a"), clusterIP, "on-a")
		h.Eventually(func() error { return host.Missing(c.a.Run("nft", "list", "ruleset"), "POSTROUTING", "berth-ports") })
		c.a.Agent.Stop(syscall.SIGKILL)
		h.Unanswered("after a flush, and with the agent down", host.Get, closed...)

		c.a.Agent = c.a.StartAgent("--pod-access-from=" + host.LANAddress + "/32")
		c.awaitAnswers(host.Get, podA, "on-a")
		c.awaitAnswers(host.Get, clusterIP, "on-a")
	})
}

func TestARuleThatOnlyNftCanShowDoesNotHideBerths(t *testing.T) {
	const native = `oifname "wg0" masquerade`
	prepare := func(c *cluster) {
		c.a.Shell(`iptables -t nat -P POSTROUTING ACCEPT; nft add rule ip nat POSTROUTING "$1"; ! iptables -t nat -S POSTROUTING`, native)
	}
	onCluster(t, prepare, func(c *cluster) {
		postrouting := func() string { return c.a.Run("nft", "list", "chain", "ip", "nat", "POSTROUTING") }
		c.run(c.server("web", "web", c.a))
		host.Equal(c.h, "jumps to Berth's chain", strings.Count(postrouting(), "jump BERTH-POSTROUTING"), 1)
		c.a.Agent.Stop(syscall.SIGTERM)
		c.a.Run(host.Program("berth-agent"), append([]string{"reset"}, c.a.AgentFlags()...)...)
		c.h.Contains(postrouting(), native)
		c.h.Lacks(c.a.Run("nft", "list", "ruleset"), "BERTH")
	})
}

// wgQuickRules are those of wg-quick for a tunnel that takes the default route.
const wgQuickRules = `table ip wg-quick-wg0 {
	chain premangle { type filter hook prerouting priority -150; meta l4proto udp meta mark set ct mark; }
	chain postmangle { type filter hook postrouting priority -150; meta l4proto udp mark 0xca6c ct mark set mark; }
}`

func TestBerthNeitherReadsNorSetsMarks(t *testing.T) {
	onCluster(t, func(c *cluster) { c.a.Shell(`echo "$1" | nft -f -`, wgQuickRules) }, func(c *cluster) {
		h := c.h
		c.run(c.server("web", "web", c.b))
		service := c.expose("web", "web", func(s *v1.ServiceSpec) { s.Type = v1.ServiceTypeNodePort })
		awaitDatagram(h, dialUDP(h, "", fmt.Sprint(c.a.IP, ":", service.Spec.Ports[1].NodePort)), "web")

		peer, err := net.ListenPacket("udp4", host.LANAddress+":51820")
		h.Must(err)
		tunnel := dialUDP(c.a.Host, "", peer.LocalAddr().String())
		raw, err := tunnel.(*net.UDPConn).SyscallConn()
		h.Must(err)
		h.Must(raw.Control(func(socket uintptr) { h.Must(unix.SetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_MARK, 0xca6c)) }))
		_, err = tunnel.Write([]byte("handshake"))
		h.Must(err)
		h.Must(peer.SetReadDeadline(time.Now().Add(10 * time.Second)))
		_, sender, err := peer.ReadFrom(make([]byte, 100))
		h.Must(err)
		host.Equal(h, "the tunnel's address, as its peer sees it", sender.String(), tunnel.LocalAddr().String())

		// A change of a UDP Service clears stale flows, of which the tunnel's is none.
		later := c.expose("later", "web", nil).Spec.ClusterIP
		c.awaitAnswers(c.a.Get, "http://"+later+"/name", "web")
		var flows []*netlink.ConntrackFlow
		h.Must(c.a.InNetwork(func() (err error) {
			flows, err = netlink.ConntrackTableList(netlink.ConntrackTable, unix.AF_INET)
			return err
		}))
		marks := map[string]uint32{}
		for _, flow := range flows {
			if flow.Mark != 0 {
				marks[fmt.Sprint(flow.Forward.DstIP, ":", flow.Forward.DstPort)] = flow.Mark
			}
		}
		host.Equal(h, "the marked connections", fmt.Sprint(marks), fmt.Sprint(map[string]uint32{peer.LocalAddr().String(): 0xca6c}))
	})
}
