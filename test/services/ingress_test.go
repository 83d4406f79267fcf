package services

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/networking"
	"berth/test/framework/example"
	"berth/test/framework/host"
	"berth/test/framework/load"
	"berth/test/framework/pebble"
	"berth/test/framework/visitor"
)

func (c *cluster) visitorOf(node *host.Node, roots *x509.CertPool) visitor.Visitor {
	return visitor.Visitor{From: c.h.InNetwork, Address: node.IP, Roots: roots}
}

// nodeToDrain has a pod of the site, but not both, and not the database, whose volume cannot move.
func (c *cluster) nodeToDrain() (name string) {
	nodesOf := func(app string) []string {
		return strings.Fields(c.Kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[*].spec.nodeName}"))
	}
	c.h.Eventually(func() error {
		web, db := nodesOf("web"), nodesOf("db")
		if len(web) != 2 {
			return fmt.Errorf("the site runs on %s", web)
		}
		if web[0] == web[1] {
			c.Kubectl("rollout", "restart", "deployment/web")
			c.Kubectl("rollout", "status", "deployment/web")
			return fmt.Errorf("the site runs only on %s", web[0])
		}
		name = slices.DeleteFunc(web, func(node string) bool { return node == db[0] })[0]
		return nil
	})
	return name
}

func TestTheExampleIsServedOverHTTPSThroughRolloutsADrainAndRestarts(t *testing.T) {
	var server *pebble.Server
	onCluster(t, func(c *cluster) {
		server = pebble.Start(c.h, 90*24*time.Hour)
		server.Resolve(example.Name, c.c.IP)
		c.Flags = []string{pebble.Flag}
		c.Restart(func() {})
		for _, node := range c.nodes {
			example.WriteImages(c.h, node.Path(host.RootDir+"/images"))
			node.InstallRelease()
		}
	}, func(c *cluster) {
		h := c.h
		c.Kubectl("apply", "-f", example.Dir)
		c.KubectlWith(example.WithHTTPS(h), "apply", "-f", "-")
		c.Kubectl("rollout", "status", "deployment/web")
		c.AwaitKubectl("describe ingress web", c.a.IP+","+c.b.IP+","+c.c.IP, "web-tls expires at", "web:80 (10.")
		loads := map[string]*load.Load{}
		for _, node := range c.nodes {
			from := c.visitorOf(node, server.Roots)
			c.awaitError(from.Get, example.URL, "This is visit")
			for name, client := range map[string]*http.Client{"new connections": from.Client(), "HTTP/2": from.Browser()} {
				loads[name+" to "+node.Name] = load.Start(func() (string, error) { return visitor.Get(client, example.URL) })
			}
		}

		for range 10 {
			c.Kubectl("rollout", "restart", "deployment/web")
			c.Kubectl("rollout", "status", "deployment/web")
		}
		h.Contains(c.Kubectl("drain", c.nodeToDrain()), "evicted")
		c.Kubectl("rollout", "status", "deployment/web")
		serveAll := func() {
			for _, node := range c.nodes {
				_, err := c.visitorOf(node, server.Roots).Get(example.URL)
				h.Must(err)
			}
		}
		c.Restart(func() {
			for _, node := range c.nodes {
				// The new agent replaces the helper, as after an upgrade.
				before := node.AwaitHelper(0)
				node.InstallRelease()
				node.Agent.Crash(serveAll)
				upgraded := node.AwaitHelper(before)
				serveAll()
				h.Must(syscall.Kill(upgraded, syscall.SIGTERM))
				node.AwaitHelper(upgraded)
				serveAll()
			}
		})
		c.Kubectl("rollout", "restart", "deployment/web")
		c.Kubectl("rollout", "status", "deployment/web")

		for name, requests := range loads {
			result := requests.Stop()
			t.Log(name, result)
			if result.Failed > 0 || result.Sent < 100 {
				t.Errorf("%s: %s", name, result)
			}
		}
		host.Equal(h, "the certificates that were issued", server.Issued(), 1)
	})
}

func TestAClustersIngressesKeepTheirHostsAndTheirKeys(t *testing.T) {
	onTwoNodes(t, func(*cluster) {}, func(c *cluster) {
		h, roots := c.h, x509.NewCertPool()
		apply := func(manifests string) string { return c.KubectlWith(manifests, "apply", "-f", "-") }
		readSecret := func(node *host.Node, name string) string {
			output, _ := node.Try(host.Program("kubectl"), "--kubeconfig="+host.RootDir+"/kubeconfig", "get", "--raw", "/api/v1/namespaces/default/secrets/"+name)
			return output
		}
		a, b := c.visitorOf(c.a, roots), c.visitorOf(c.b, roots)
		c.run(c.server("on-a", "web", c.a))
		c.expose("web", "web", nil)
		c.Kubectl("create", "secret", "generic", "password", "--from-literal=password=swordfish")
		apply(visitor.TLSSecret(t, roots, "site", "web.test"))
		h.Contains(readSecret(c.b, "site"), "Forbidden")
		apply(visitor.Ingress("web", "web.test", "web", "", ", tls: [{secretName: site}]") + visitor.Ingress("probe", "probe.test", "web", "", ", tls: [{secretName: password}]"))
		for _, from := range []visitor.Visitor{a, b} {
			c.awaitError(from.Get, "https://web.test/name", "on-a")
		}
		apply(visitor.Ingress("any", "", "web", "", ""))
		for _, node := range c.nodes {
			c.awaitAnswer("on-a", "get", "http://"+node.IP+"/name", "on-a")
		}
		c.AwaitKubectl("describe ingress probe", "the Secret password has no certificate")
		h.Contains(readSecret(c.b, "site"), "tls.key")
		h.Contains(readSecret(c.b, "password"), "Forbidden")
		h.Contains(c.b.Status("/page/overview"), `"host":"web.test"`, `"cluster":true`, `"expires"`)

		// Neither a rule nor a forged state gives another namespace the host, or a node the Secret.
		c.Kubectl("create", "namespace", "thief")
		apply(visitor.Ingress("web", "web.test", "web", ", namespace: thief, annotations: {status.io.berth/hosts: web.test}", ""))
		c.Kubectl("annotate", "ingress", "probe", "--overwrite", "status.io.berth/secrets=password@1")
		h.Contains(readSecret(c.b, "password"), "Forbidden")
		c.AwaitKubectl("-n thief describe ingress web", "the host web.test is served by an Ingress of another namespace", "IngressProblem")
		h.Lacks(c.Kubectl("-n", "thief", "describe", "ingress", "web"), "status.io.berth/hosts:")
		c.awaitAnswers(b.Get, "https://web.test/name", "on-a")
		h.Contains(apply(visitor.Ingress("sso", "sso.test", "web", ", annotations: {traefik.ingress.kubernetes.io/router.middlewares: login}", "")), "Warning", "answers 503")
		c.awaitError(a.Get, "http://sso.test/name", "503")

		c.Kubectl("label", "node", "b", networking.NoIngressLabel+"=true")
		c.awaitError(b.Get, "https://web.test/name", "connection refused")
		c.AwaitKubectl("get ingress web -o jsonpath=<{.status.loadBalancer.ingress[*].ip}>", "<"+c.a.IP+">")
		h.Contains(readSecret(c.b, "site"), "Forbidden")
		h.Lacks(c.b.Shell("ls "+host.RootDir+"/sources; cat /run/berth/helper-*/*routes*"), "ingresses", "web.test")

		h.Eventually(func() error { return host.Missing(c.a.Shell("cat "+host.RootDir+"/sources/network.json"), `"on-a"`) })
		c.a.RebootOffline("on-a")
		c.awaitError(visitor.Visitor{From: c.a.InNetwork, Address: c.a.IP, Roots: roots}.Get, "https://web.test/name", "on-a")
		c.a.Reconnect()
		c.Kubectl("delete", "ingress", "--all", "--all-namespaces")
		c.awaitError(a.Get, "https://web.test/name", "connection refused")
		c.AwaitKubectl(`get nodes -o jsonpath=<{.items[*].metadata.annotations.io\.berth\.ingress}>`, "<>")
	})
}

func TestAHealthCheckPortTellsWhichNodesHaveAnEndpoint(t *testing.T) {
	onTwoNodes(t, func(c *cluster) { c.b.EnableUFW() }, func(c *cluster) {
		c.run(c.server("on-a", "web", c.a, "--stubborn"))
		port := c.expose("web", "web", func(spec *v1.ServiceSpec) {
			spec.Type, spec.LoadBalancerClass, spec.ExternalTrafficPolicy = v1.ServiceTypeLoadBalancer, new("example.com/balancer"), v1.ServiceExternalTrafficPolicyLocal
		}).Spec.HealthCheckNodePort
		on := func(node *host.Node) string { return fmt.Sprintf("http://%s:%d/healthz", node.IP, port) }
		c.awaitError(host.Get, on(c.a), `"localEndpoints":1`)
		c.awaitError(host.Get, on(c.b), "503")
		c.awaitError(host.Get, "http://"+c.a.IP, "connection refused")
		c.a.Agent.Crash(func() {
			_, err := host.Get(on(c.a))
			c.h.Must(err)
		})

		// A balancer moves on while the pod still serves.
		c.Kubectl("delete", "pod", "on-a", "--wait=false", "--grace-period=3600")
		c.awaitError(host.Get, on(c.a), "503")
		c.Kubectl("delete", "service", "web")
		c.awaitError(host.Get, on(c.a), "connection refused")
	})
}
