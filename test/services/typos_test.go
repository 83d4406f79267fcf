package services

import (
	"syscall"
	"testing"

	"berth/test/framework/host"
)

func TestAMistypedPathCostsRunningPodsNothing(t *testing.T) {
	onCluster(t, func(c *cluster) {
		serveUpstream(c.h)
		for _, node := range c.nodes {
			node.Write("/etc/resolv.conf", "nameserver "+host.LANAddress+"\n")
		}
	}, func(c *cluster) {
		h, web := c.h, c.expose("web", "web", nil).Spec.ClusterIP
		addresses := c.run(c.server("one", "web", c.a), c.server("two", "web", c.b))
		podOn := map[*host.Node]string{c.a: "one", c.b: "two"}
		expectService := func() {
			h.T.Helper()
			for _, pod := range podOn {
				c.awaitAnswers(c.from(pod), "http://web/name", "one", "two")
				host.Equal(h, "the Service's name", h.Evidence.Ask(pod, "resolve", "A web"), web)
				host.Equal(h, "an outside name", h.Evidence.Ask(pod, "resolve", "A db.example.org."), "192.0.2.7")
			}
		}
		restart := func(flags ...string) {
			for _, node := range c.nodes {
				node.Agent.Stop(syscall.SIGTERM)
				node.Agent = node.StartAgent(flags...)
			}
		}
		expectService()

		// The root folder holds the kubeconfig, so the agent no longer knows of its cluster.
		restart("--root-dir=/var/lib/brth")
		for node, pod := range podOn {
			node.AwaitStatus("/pods/default/"+pod, "it is kept because an API server has assigned it, and the agent has no kubeconfig")
			node.AwaitStatus("/readyz", "[+]network ok")
		}
		expectService()

		restart("--resolv-conf=/etc/resolv.con")
		for node := range podOn {
			h.Eventually(func() error { return host.Missing(node.Shell("cat /run/berth/helper-*/dns.json"), `"/etc/resolv.con"`) })
			node.AwaitHelper(node.KillHelper())
			h.Contains(node.Agent.Output(), "correct --resolv-conf")
			report, _ := node.Try(host.Program("berth-agent"), "doctor", "--resolv-conf=/etc/resolv.con")
			h.Contains(report, "resolver       warning", "remedy: correct --resolv-conf")
		}
		expectService()
		for _, pod := range podOn {
			host.Equal(h, "the address of "+pod, c.pods.Await(pod, host.IsReady).Status.PodIP, addresses[pod])
			h.Evidence.Expect(1, pod+" start")
		}
	})
}
