package services

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestClusterIPs(t *testing.T) {
	onCluster(t, func(c *cluster) { checkUpdatesAgainstRewrites(c.h) }, func(c *cluster) {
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

		brief := c.expose("brief", "web", func(s *v1.ServiceSpec) {
			s.SessionAffinity, s.SessionAffinityConfig = v1.ServiceAffinityClientIP, &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: new(int32(2))}}
		}).Spec.ClusterIP
		remembered := regexp.MustCompile(regexp.QuoteMeta(addresses["client"]) + ` timeout 2s`)
		for _, want := range []bool{true, false} {
			h.Eventually(func() error {
				if want {
					_, _ = c.from("client")("http://" + brief + "/name")
				}
				if remembered.MatchString(c.b.Run("nft", "list", "table", "ip", "berth")) != want {
					return fmt.Errorf("whether the client is remembered is not %t", want)
				}
				return nil
			})
		}

		c.Kubectl("delete", "services", "--all")
		for _, node := range c.nodes {
			h.Eventually(func() error {
				// The Service kubernetes comes back.
				table := regexp.MustCompile(`10\.96\.0\.1\b`).ReplaceAllString(node.Run("nft", "list", "table", "ip", "berth"), "")
				if left := regexp.MustCompile(`10\.(96|88)\.|clients-`).FindString(table); left != "" {
					return fmt.Errorf("the table on %s still has %s", node.Name, left)
				}
				return nil
			})
			h.Lacks(node.Agent.Output(), "Services do not work", "UDP client", "did not fit the table")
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
		c.awaitError(host.Get, "http://"+c.b.IP+local, "timeout")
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

		// A flow of datagrams through a node port follows its endpoint, which may be on the node's own network.
		onHost := c.server("on-host", "moving", c.c)
		onHost.Spec.HostNetwork = true
		moving := c.expose("moving", "moving", func(s *v1.ServiceSpec) { s.Type = v1.ServiceTypeNodePort })
		c.run(onHost)
		flow, err := net.Dial("udp", fmt.Sprint(c.b.IP, ":", moving.Spec.Ports[1].NodePort))
		h.Must(err)
		awaitDatagram(h, flow, "on-host")
		for _, from := range []client{c.from("client"), c.from("web-c"), c.from("on-host"), c.a.Get} {
			c.awaitAnswers(from, "http://"+moving.Spec.ClusterIP+"/name", "on-host")
		}
		c.Kubectl("label", "pod", "on-host", "app=none", "--overwrite")
		c.Kubectl("label", "pod", "web-a", "app=moving", "--overwrite")
		awaitDatagram(h, flow, "web-a")

		// Without a selector, a Service leads to what its Endpoints say, also outside the cluster.
		server, err := url.Parse(h.ServePeer(host.LANAddress))
		h.Must(err)
		manual := c.expose("manual", "", func(s *v1.ServiceSpec) { s.Selector = nil }).Spec.ClusterIP
		c.KubectlWith(fmt.Sprintf(`{"apiVersion":"v1","kind":"Endpoints","metadata":{"name":"manual"},
			"subsets":[{"addresses":[{"ip":%q}],"ports":[{"name":"web","port":%s}]}]}`, server.Hostname(), server.Port()), "create", "-f", "-")
		c.awaitAnswers(c.from("client"), "http://"+manual, c.b.IP)

		h.Contains(c.a.Run("ip", "route", "get", c.pods.Await("client", host.IsReady).Status.PodIP), "dev berth-vxlan")
	}, "--always-vxlan")
}

func awaitDatagram(h *host.Host, flow net.Conn, want string) {
	h.T.Helper()
	h.Eventually(func() error {
		answer := make([]byte, 2000)
		_, sendErr := flow.Write([]byte("who"))
		h.Must(flow.SetReadDeadline(time.Now().Add(time.Second)))
		n, err := flow.Read(answer)
		return errors.Join(sendErr, err, host.Missing(string(answer[:n]), want))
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

		// An agent that has lost its stored state takes away no rule for a moment.
		outbound := func() string { return c.a.Run("nft", "-a", "-s", "list", "chain", "ip", "nat", "BERTH-POSTROUTING") }
		before = outbound()
		c.a.Agent.Crash(func() { c.a.Run("rm", host.RootDir+"/sources/network.json") })
		c.awaitAnswers(c.from("web-a"), "http://other/name", "client")

		// Docker's daemon puts its own rules first again when it starts.
		c.b.StopRuntime(syscall.SIGTERM)
		c.b.StartRuntime()
		c.b.Run("docker", "run", "-d", "-p", "8099:8080", "-e", "WORKLOAD=dockers", "-v", h.Evidence.Dir+":/evidence", h.Registry.Workload(), "run", "--port=8080")
		for _, from := range []client{host.Get, c.b.Get, c.from("client"), c.from("web-c")} {
			c.awaitAnswers(from, "http://"+c.b.IP+":8099/name", "dockers")
		}
		works()

		for _, node := range []*host.Node{c.a, c.b} {
			h.Eventually(func() error {
				stored, _ := node.Try("cat", host.RootDir+"/sources/network.json")
				return host.Missing(stored, other, `"web-c"`, `"client"`)
			})
		}
		host.Equal(h, "the rules for outbound traffic", outbound(), before)
		c.Stop(syscall.SIGKILL)
		c.b.Agent.Crash(func() { c.awaitAnswers(c.from("client"), web, "web-a", "web-c") })
		works()
		// Nobody can be told of a new address, so the pod behind the Service needs its old one.
		c.a.Agent.Crash(c.a.Reboot)
		works()
		c.awaitAnswers(c.from("web-a"), "http://other/name", "client")
	})
}

func TestPodsThatLeftTheirServicesAtAShutdownAreBackInThemAfterAnOfflineBoot(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		web := "http://" + c.expose("web", "web", nil).Spec.ClusterIP + "/name"
		c.expose("db", "web", func(spec *v1.ServiceSpec) { spec.ClusterIP = v1.ClusterIPNone })
		server := c.server("web-a", "web", c.a)
		server.Spec.Hostname, server.Spec.Subdomain = "db-0", "db"
		c.run(server, c.server("client", "client", c.a))
		static := c.server("static", "web", c.a)
		static.Spec.NodeName = ""
		c.a.Apply(static)
		works := func() {
			c.awaitAnswers(c.from("client"), "http://web/name", "static", "web-a")
			c.awaitAnswers(c.from("client"), "http://db-0.db:8080/name", "web-a")
		}
		works()
		c.a.Agent.Halt(func() {
			c.awaitError(c.b.Get, web, "refused")
			c.Stop(syscall.SIGKILL)
			c.a.Reboot()
		})
		works()
	})
}
