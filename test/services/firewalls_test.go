package services

import (
	"fmt"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// expectAllTraffic tries every kind between the pods on-a, on-b and on-c and from their nodes.
func (c *cluster) expectAllTraffic(addresses map[string]string, nodePort int32) {
	c.h.T.Helper()
	outside := c.h.ServePeer(host.LANAddress)
	for _, node := range c.nodes {
		from := "on-" + node.Name
		for to, address := range addresses {
			c.awaitAnswer(from, "get", "http://"+address+":8080/peer", addresses[from])
			c.awaitError(node.Get, "http://"+address+":8080/name", to)
		}
		c.awaitAnswers(c.from(from), "http://web/name", "on-a", "on-b", "on-c")
		c.awaitAnswers(host.Get, fmt.Sprintf("http://%s:%d/name", node.IP, nodePort), "on-a", "on-b", "on-c")
		c.awaitAnswer(from, "get", outside, node.IP)
		c.h.Contains(c.Kubectl("exec", from, "--", "/workload", "task", "--say=reached"), "reached")
		node.AwaitStatus("/readyz", "[+]peers ok", "[+]network ok")
	}
}

// Node a has firewalld, b has ufw, and c lacks the extensions of iptables.
// The first pod on a waits for 18 calls of firewall-cmd in a row, which take five times as long beside the tests that make load.
func TestTheFirewallsThatMachinesComeWith(t *testing.T) {
	host.OnAlone(t, "", func(h *host.Host) {
		c := &cluster{h: h, a: h.AddNode("a", ""), b: h.AddNode("b", ""), c: h.AddDistantNode("c", "")}
		c.nodes, c.ControlPlane = []*host.Node{c.a, c.b, c.c}, h.StartControlPlane()
		c.pods = h.PodsOf(c.Client)
		c.a.StartFirewalld()
		c.a.Run("firewall-cmd", "--zone=trusted", "--add-interface=vpn0")
		c.b.EnableUFW()
		c.c.DropIPTablesExtensions()
		for _, node := range c.nodes {
			node.Runtime = host.Containerd
			node.StartRuntime()
			node.Join(c.ControlPlane)
		}
		addresses := c.run(c.server("on-a", "web", c.a), c.server("on-b", "web", c.b), c.server("on-c", "web", c.c))
		nodePort := c.expose("web", "web", func(s *v1.ServiceSpec) { s.Type = v1.ServiceTypeNodePort }).Spec.Ports[0].NodePort
		c.expectAllTraffic(addresses, nodePort)
		h.Lacks(c.c.Run("iptables-save"), "BERTH")
		h.Eventually(func() error {
			return host.Missing("<"+c.a.Run("firewall-cmd", "--policy=berth-bridge", "--list-rich-rules")+">", "<>")
		})
		host.Equal(h, "the zone of a link", c.a.Run("firewall-cmd", "--get-zone-of-interface=vpn0"), "trusted")

		// The firewalls still do their own job: toward a stranger, another node and a pod.
		stranger := h.AddNode("stranger", "")
		for _, node := range []*host.Node{c.a, c.b} {
			closed := node.ServePeer(node.IP)
			stranger.Run("ip", "route", "add", addresses["on-"+node.Name], "via", node.IP)
			expectNoAnswer(h, map[string]client{"another node": c.c.Get, "a pod": c.from("on-" + node.Name)}, closed)
			expectNoAnswer(h, map[string]client{"a stranger": stranger.Get}, "http://"+node.IP+":10250/", "http://"+addresses["on-"+node.Name]+":8080/name")
		}

		// The rules outlast a reload while the agents are away.
		c.a.Agent.Stop(syscall.SIGTERM)
		c.b.Agent.Stop(syscall.SIGTERM)
		c.a.Run("firewall-cmd", "--reload")
		c.b.Run("ufw", "reload")
		for _, from := range []string{"on-a", "on-b", "on-c"} {
			c.awaitAnswers(c.from(from), "http://web/name", "on-a", "on-b", "on-c")
		}

		// With WireGuard, a node behind NAT comes from any address.
		c.Flags = []string{"--wireguard"}
		c.Restart(func() {})
		c.a.Agent.Crash(func() {})
		h.Eventually(func() error {
			return host.Missing(c.a.Run("firewall-cmd", "--policy=berth-node", "--list-rich-rules"), `source address="0.0.0.0/0" port port="51890" protocol="udp" accept`,
				`source address="10.58.0.0/15" port port="10250" protocol="tcp" accept`)
		})
		c.a.Agent.Stop(syscall.SIGTERM)
		c.c.Agent.Stop(syscall.SIGTERM)
		for _, node := range c.nodes {
			node.Run(host.Program("berth-agent"), append([]string{"reset"}, node.AgentFlags()...)...)
			h.Lacks(node.Shell("nft list ruleset; iptables-save; ls -R /etc/firewalld 2>&1 || true"), "10.58.", "4789", "51890", "BERTH", "table ip berth", "berth-node.xml")
		}
	})
}

// expectNoAnswer tries all at once, as each may take its timeout.
func expectNoAnswer(h *host.Host, clients map[string]client, urls ...string) {
	h.T.Helper()
	outcomes := make(chan error)
	for name, get := range clients {
		for _, url := range urls {
			go func() {
				answer, err := get(url)
				if outcome := fmt.Sprint(answer, err); host.Missing(outcome, "no route to host") != nil && host.Missing(outcome, "imeout") != nil {
					outcomes <- fmt.Errorf("%s gets %q from %s", name, outcome, url)
					return
				}
				outcomes <- nil
			}()
		}
	}
	for range len(clients) * len(urls) {
		if err := <-outcomes; err != nil {
			h.T.Error(err)
		}
	}
}
