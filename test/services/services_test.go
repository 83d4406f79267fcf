package services

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/host"
)

func TestClusterIPs(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		web, empty := c.expose("web", "web", nil).Spec.ClusterIP, c.expose("empty", "late", nil).Spec.ClusterIP
		addresses := c.run(c.server("web-a", "web", c.a), c.server("web-b", "web", c.b), c.server("web-c", "web", c.c), c.server("client", "client", c.b))
		for _, from := range []client{c.from("client"), c.from("web-a"), c.from("web-b"), c.from("web-c"), c.a.Get, c.b.Get, c.c.Get} {
			c.awaitAnswers(from, "http://"+web+"/name", "web-a", "web-b", "web-c")
			c.awaitError(from, "http://"+empty+"/name", "connection refused")
			c.awaitError(from, "http://"+web+":8080/name", "connection refused")
		}
		c.awaitAnswers(c.from("client"), "http://"+web+"/peer", addresses["client"])
		host.Equal(h, "the Service's variables", h.Evidence.Ask("client", "env", "WEB_SERVICE_HOST")+" "+h.Evidence.Ask("client", "env", "WEB_SERVICE_PORT_DATA")+
			" "+h.Evidence.Ask("client", "env", "WEB_PORT_80_TCP"), web+" 81 tcp://"+web+":80")

		// One flow of datagrams must follow its Service through each change.
		c.awaitAnswer("client", "udp", empty+":81", "connection refused")
		for _, pod := range []string{"web-a", "web-c"} {
			c.Kubectl("label", "pod", pod, "app=late", "--overwrite")
			c.awaitAnswer("client", "udp", empty+":81", pod)
			c.Kubectl("label", "pod", pod, "app=web", "--overwrite")
		}
		c.awaitAnswer("client", "udp", empty+":81", "connection refused")

		near := c.expose("near", "web", func(s *v1.ServiceSpec) { s.InternalTrafficPolicy = new(v1.ServiceInternalTrafficPolicyLocal) }).Spec.ClusterIP
		c.awaitAnswers(c.from("client"), "http://"+near+"/name", "web-b")

		sticky := "http://" + c.expose("sticky", "web", func(s *v1.ServiceSpec) { s.SessionAffinity = v1.ServiceAffinityClientIP }).Spec.ClusterIP + "/name"
		var chosen string
		h.Eventually(func() (err error) {
			chosen, err = c.from("client")(sticky)
			return err
		})
		h.Must(answers(c.from("client"), sticky, chosen))
		c.b.Agent.Crash(func() { h.Must(answers(c.from("client"), sticky, chosen)) })
		c.run(c.server("web-d", "web", c.a))
		c.awaitError(c.from("client"), "http://"+web+"/name", "web-d")
		h.Must(answers(c.from("client"), sticky, chosen))
		c.Kubectl("delete", "pod", chosen)
		next, err := c.from("client")(sticky)
		h.Must(err)
		h.Must(answers(c.from("client"), sticky, next))

		c.Kubectl("delete", "services", "--all")
		for _, node := range c.nodes {
			h.Eventually(func() error {
				if left := regexp.MustCompile(`10\.(96|88)\.|clients-`).FindString(node.Run("nft", "list", "table", "ip", "berth")); left != "" {
					return fmt.Errorf("the table on %s still has %s", node.Name, left)
				}
				return nil
			})
			h.Lacks(node.Agent.Output(), "Services do not work", "UDP client")
		}
	})
}

func TestServicesFromOutside(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		c.run(c.server("web-a", "web", c.a), c.server("web-c", "web", c.c), c.server("client", "client", c.b))
		nodePort := func(name string, policy v1.ServiceExternalTrafficPolicy) string {
			service := c.expose(name, "web", func(s *v1.ServiceSpec) { s.Type, s.ExternalTrafficPolicy = v1.ServiceTypeNodePort, policy })
			return fmt.Sprint(":", service.Spec.Ports[0].NodePort)
		}
		everywhere, local := nodePort("everywhere", v1.ServiceExternalTrafficPolicyCluster), nodePort("local", v1.ServiceExternalTrafficPolicyLocal)
		c.expose("balanced", "web", func(s *v1.ServiceSpec) { s.Type = v1.ServiceTypeLoadBalancer })
		c.AwaitKubectl("get service balanced -o wide", c.a.IP, c.b.IP, c.c.IP)
		for _, node := range c.nodes {
			for _, from := range []client{host.Get, c.from("client"), c.from("web-a"), node.Get} {
				c.awaitAnswers(from, "http://"+node.IP+everywhere+"/name", "web-a", "web-c")
			}
			c.awaitAnswers(host.Get, "http://"+node.IP+"/name", "web-a", "web-c")
		}
		c.awaitAnswers(host.Get, "http://"+c.a.IP+local+"/name", "web-a")
		c.awaitAnswers(host.Get, "http://"+c.a.IP+local+"/peer", host.LANAddress)
		c.awaitError(host.Get, "http://"+c.b.IP+local, "connection refused")
		c.awaitAnswers(c.from("client"), "http://"+c.b.IP+local+"/name", "web-a", "web-c")
		c.awaitAnswers(c.b.Get, "http://"+c.b.IP+local+"/name", "web-a", "web-c")

		c.expose("rival", "client", func(s *v1.ServiceSpec) {
			s.Type, s.LoadBalancerSourceRanges = v1.ServiceTypeLoadBalancer, []string{c.c.IP + "/32"}
		})
		c.expose("lockout", "client", func(s *v1.ServiceSpec) {
			s.Type, s.Ports[0].Port, s.Ports[1].Port = v1.ServiceTypeLoadBalancer, 6443, 82
		})
		c.AwaitKubectl("get events", "is held by Service default/balanced", "is held by the control plane")
		c.Kubectl("delete", "service", "balanced")
		c.awaitAnswers(c.c.Get, "http://"+c.a.IP+"/name", "client")
		c.awaitError(host.Get, "http://"+c.a.IP+"/name", "timeout")

		h.Run("ip", "route", "add", "192.0.2.99", "via", c.b.IP)
		c.expose("routed", "web", func(s *v1.ServiceSpec) { s.ExternalIPs = []string{"192.0.2.99"} })
		c.awaitAnswers(host.Get, "http://192.0.2.99/name", "web-a", "web-c")
	})
}

func TestServicesOutlastFlushesOutagesAndAReboot(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		web := "http://" + c.expose("web", "web", nil).Spec.ClusterIP + "/name"
		c.run(c.server("web-a", "web", c.a), c.server("web-c", "web", c.c), c.server("client", "client", c.b))
		works := func() { c.awaitAnswers(c.from("client"), "http://web/name", "web-a", "web-c") }
		works()
		h.Contains(c.b.Run("iptables", "-S"), "-P FORWARD DROP", "-j DOCKER-USER")
		dockers := c.b.Shell("iptables-save | grep -i docker | sed 's/\\[.*//'")
		c.b.Shell(`nft list table ip berth >"$1"`, h.Dir+"/saved.nft")

		// A change of one Service leaves the rules of the others, and Docker's, as they are.
		handles := func() string {
			return c.b.Shell("nft -a list chain ip berth tcp-" + web[len("http://"):len(web)-len("/name")] + "-80")
		}
		before, other := handles(), c.expose("other", "client", nil).Spec.ClusterIP
		c.awaitAnswers(c.b.Get, "http://"+other+"/name", "client")
		host.Equal(h, "the first Service's rules", handles(), before)
		host.Equal(h, "Docker's rules", c.b.Shell("iptables-save | grep -i docker | sed 's/\\[.*//'"), dockers)

		for _, flush := range []string{
			"iptables -F; iptables -t nat -F", "nft flush table ip berth", "nft flush ruleset; iptables -P FORWARD DROP",
			`(echo delete table ip berth; cat "$1") | nft -f -`,
		} {
			c.b.Shell(flush, h.Dir+"/saved.nft")
			works()
			c.awaitAnswers(c.b.Get, "http://"+other+"/name", "client")
		}

		h.Eventually(func() error {
			return host.Missing(c.b.Read(host.RootDir+"/sources/network.json"), other, `"web-c"`, `"client"`)
		})
		c.Stop(syscall.SIGKILL)
		c.b.Agent.Crash(func() { c.awaitAnswers(c.from("client"), web, "web-a", "web-c") })
		works()
		// This is what a reboot leaves of the node's network.
		c.b.Agent.Crash(func() {
			c.b.Shell("nft flush ruleset; ip link del berth-dns; ip link del berth-vxlan; ip route flush proto 190")
		})
		works()
	})
}
