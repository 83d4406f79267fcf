package services

import (
	"fmt"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestServicesLeaveTheMachinesProgramsTheirPorts(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		c.run(c.server("web", "web", c.c))
		awaitAddresses := func(service, want string) {
			h.T.Helper()
			h.Eventually(func() error {
				return host.Missing("<"+c.Kubectl("get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")+">", "<"+want+">")
			})
		}
		ssh := func(node *host.Node) string { return "http://" + node.IP + ":22/name" }

		// Neither a Service without endpoints nor its source ranges lock anybody out.
		var stops []func()
		for _, node := range c.nodes {
			stops = append(stops, node.Listen("tcp", ":22"))
		}
		c.expose("git", "none", func(s *v1.ServiceSpec) {
			s.Type, s.Ports, s.LoadBalancerSourceRanges = v1.ServiceTypeLoadBalancer, s.Ports[:1], []string{"192.0.2.0/24"}
			s.Ports[0].Port = 22
		})
		c.expose("marker", "web", nil)
		c.awaitAnswers(c.from("web"), "http://marker/name", "web")
		h.Must(answers(host.Get, ssh(c.c), host.MachineAnswer))
		c.AwaitKubectl("get events", "service/git", "port 22/TCP is held by", host.Holder()+" on node a, and ports are held on 2 more")
		awaitAddresses("git", "")
		stops[0]()
		awaitAddresses("git", c.a.IP)
		c.awaitError(host.Get, ssh(c.a), "timeout")
		for _, from := range []client{host.Get, c.b.Get, c.from("web")} {
			h.Must(answers(from, ssh(c.b), host.MachineAnswer))
		}
		c.Kubectl("patch", "service", "git", "-p", `{"spec": {"selector": {"app": "web"}, "loadBalancerSourceRanges": null}}`)
		c.awaitAnswers(host.Get, ssh(c.a), "web")
		c.awaitAnswers(c.a.Get, ssh(c.a), "web")
		h.Must(answers(host.Get, ssh(c.b), host.MachineAnswer))

		// A program that comes later, even while the agent is down.
		other := c.expose("other", "web", func(s *v1.ServiceSpec) {
			s.Type, s.ExternalIPs = v1.ServiceTypeNodePort, []string{c.a.IP, "192.0.2.99"}
		})
		h.Run("ip", "route", "add", "192.0.2.99", "via", c.a.IP)
		nodePort := fmt.Sprint(c.a.IP, ":", other.Spec.Ports[1].NodePort)
		flow := dialUDP(h, "", nodePort)
		awaitDatagram(h, flow, "web")
		c.a.Agent.Stop(syscall.SIGKILL)
		c.a.Listen("tcp4", c.a.IP+":22")
		c.a.Listen("tcp", ":80")
		stopUDP := c.a.Listen("udp", nodePort)
		// Cluster DNS is not the machine's port 53.
		c.a.Listen("udp", ":53")
		h.Must(answers(host.Get, ssh(c.a), host.MachineAnswer))
		h.Must(answers(host.Get, "http://"+c.a.IP+"/name", host.MachineAnswer))
		h.Must(answers(host.Get, "http://192.0.2.99/name", "web"))
		awaitDatagram(h, dialUDP(h, "", nodePort), host.MachineAnswer)

		c.a.Agent = c.a.StartAgent()
		c.awaitAnswers(c.a.Get, ssh(c.a), host.MachineAnswer)
		awaitDatagram(h, flow, host.MachineAnswer)
		awaitAddresses("git", "")
		c.AwaitKubectl("describe service other", "port 80/TCP is held by", fmt.Sprintf("port %d/UDP is held by", other.Spec.Ports[1].NodePort), host.Holder()+" on node a")
		stopUDP()
		awaitDatagram(h, flow, "web")
		c.run(c.server("client", "none", c.a))
		c.awaitAnswers(c.from("client"), "http://other/name", "web")
	})
}
