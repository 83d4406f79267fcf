package services

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/api/policyfeed"
	"berth/test/framework/example"
	"berth/test/framework/host"
)

const (
	denyAll  = "podSelector: {}, policyTypes: [Ingress, Egress]"
	allowDNS = `podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}, {port: 53}], to: [{
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]`
	onDB = "podSelector: {matchLabels: {app: db}}, "
)

func (c *cluster) setPolicy(name, spec string) {
	c.h.T.Helper()
	c.KubectlWith(host.Policy(name, spec), "apply", "-f", "-")
}

func (c *cluster) awaitNoPolicyTables() {
	c.h.T.Helper()
	for _, node := range c.nodes {
		c.h.Eventually(func() error {
			if left := node.Shell("nft list tables; ls /run/berth " + host.RootDir + "/sources"); strings.Contains(left, "polic") {
				return fmt.Errorf("%s has %s", node.Name, left)
			}
			return nil
		})
	}
}

func TestPoliciesFencePodsAcrossNodes(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		reaches, not := h.Reaches, host.Not
		db := c.server("db", "db", c.b)
		db.Spec.Containers[0].Ports[0].HostPort = 8081
		db.Spec.Containers[0].ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(8080)}}, PeriodSeconds: 1}
		at := c.run(db, c.server("web-a", "web", c.a), c.server("web-b", "web", c.b), c.server("web-c", "web", c.c), c.server("stranger", "none", c.a), c.server("neighbour", "none", c.b))
		c.Kubectl("create", "namespace", "ops")
		_, err := c.Client.CoreV1().Pods("ops").Create(t.Context(), c.server("monitor", "web", c.c), metav1.CreateOptions{})
		h.Must(err)
		h.Evidence.Await("monitor start")
		service := c.expose("db", "db", func(s *v1.ServiceSpec) { s.Type, s.ExternalTrafficPolicy = v1.ServiceTypeNodePort, "Local" })
		url := func(pod string) string { return "http://" + at[pod] + ":8080/name" }
		byService, byNodePort, byHostPort := "http://"+service.Spec.ClusterIP, fmt.Sprint("http://", c.b.IP, ":", service.Spec.Ports[0].NodePort, "/name"), "http://"+c.b.IP+":8081/name"
		outside := func(url string) host.Attempt { return host.Fetches("outside", host.Get, url) }
		h.AwaitOutcomes(reaches("stranger", byService), reaches("monitor", url("db")), outside(byNodePort), outside(byHostPort))
		c.awaitNoPolicyTables()

		c.setPolicy("db", onDB+"ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: http}, {port: 9000, endPort: 9002, protocol: SCTP}]}]")
		h.AwaitOutcomes(
			reaches("web-a", url("db")), reaches("web-b", url("db")), reaches("web-c", byService), reaches("web-b", byHostPort), reaches("db", byService), reaches("db", url("stranger")),
			not(reaches("stranger", url("db"))), not(reaches("stranger", byService)), not(reaches("monitor", url("db"))),
			not(reaches("neighbour", url("db"))), not(reaches("neighbour", byService)), not(reaches("neighbour", byHostPort)), not(outside(byNodePort)), not(outside(byHostPort)),
			host.Fetches("its node", c.b.Get, url("db")), not(host.Fetches("node a", c.a.Get, url("db"))), not(host.Fetches("node c", c.c.Get, url("db"))))

		// Datagrams that were answered before the policy held would go on, as a connection that is open.
		h.Must(host.Outcomes(not(reaches("web-a", at["db"]+":8080"))))

		// Each packet that must not arrive goes before one that does, on the same way.
		h.Evidence.Ask("db", "listen-sctp", "")
		send := func(pod, as string, port int, word string) {
			h.Evidence.Ask(pod, "send-sctp", fmt.Sprintf("%s %s:%d %s", at[as], at["db"], port, word))
		}
		send("stranger", "stranger", 9001, "stranger")
		send("stranger", "web-b", 9001, "forged")
		send("neighbour", "web-a", 9001, "forged")
		send("web-a", "web-a", 9003, "beyond")
		send("web-a", "web-a", 9002, "within")
		c.awaitAnswer("db", "heard-sctp", "", "within")

		// Labels count from the moment that they change, and change no rule.
		rules := func() string { return c.b.Shell("nft -a list table ip berth-policy | grep '# handle'") }
		c.setPolicy("more", onDB+fmt.Sprintf(`ingress: [
			{from: [{namespaceSelector: {matchLabels: {team: ops}}}, {ipBlock: {cidr: %s/30, except: [%s/32]}}], ports: [{port: 8080}, {protocol: UDP}]}]`, host.LANAddress, host.LANAddress))
		h.Eventually(func() error { return host.Missing(rules(), "default/more") })
		before := rules()
		c.Kubectl("label", "namespace", "ops", "team=ops")
		c.Kubectl("label", "pod", "stranger", "app=web", "--overwrite")
		c.Kubectl("label", "pods", "web-a", "web-b", "app=none", "--overwrite")
		h.AwaitOutcomes(reaches("monitor", url("db")), reaches("monitor", at["db"]+":8080"), reaches("stranger", url("db")),
			not(reaches("web-a", url("db"))), not(reaches("web-b", url("db"))), not(outside(byNodePort)))
		host.Equal(h, "the rules", rules(), before)
		// Node c sends through VXLAN, and so from another address than its own.
		c.setPolicy("more", onDB+"ingress: [{from: [{ipBlock: {cidr: "+host.LANAddress+"/32}}, {ipBlock: {cidr: "+c.c.IP+"/32}}]}]")
		h.AwaitOutcomes(outside(byNodePort), outside(byHostPort), host.Fetches("node c", c.c.Get, url("db")), host.Fetches("node c", c.c.Get, byService+"/name"))

		server := h.ServePeer(host.LANAddress)
		onNode := c.server("on-node", "none", c.c)
		onNode.Spec.HostNetwork = true
		c.run(onNode)
		c.setPolicy("deny", denyAll)
		nameServer := "http://169.254.53.53:53"
		h.AwaitOutcomes(not(reaches("web-c", url("db"))), not(reaches("web-c", server)), not(reaches("web-c", "http://"+c.c.IP+":8080")), not(reaches("web-c", nameServer)))
		c.AwaitKubectl("get events --field-selector=reason=NetworkPolicyNotEnforced", "pod/on-node", "hostNetwork")
		c.setPolicy("dns", allowDNS)
		c.setPolicy("out", "podSelector: {}, policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: db}}}], ports: [{port: http}]}, {to: [{ipBlock: {cidr: "+host.LANAddress+"/32}}]}]")
		h.AwaitOutcomes(reaches("web-c", "http://db/name"), reaches("web-c", server), not(reaches("web-c", "http://"+c.c.IP+":8080")), not(reaches("web-b", url("db"))))
		h.Contains(c.c.Shell("cat /proc/sys/net/ipv6/conf/veth*/disable_ipv6"), "1")
		host.Equal(h, "whether the database's probe passes", host.IsReady(c.pods.Await("db", func(*v1.Pod) bool { return true })), true)
		h.Lacks(c.Kubectl("get", "events"), "Unhealthy")

		c.Kubectl("delete", "networkpolicies", "--all")
		c.awaitNoPolicyTables()
		h.AwaitOutcomes(reaches("neighbour", url("db")), reaches("web-a", url("web-c")))
		for _, node := range c.nodes {
			h.Lacks(node.Agent.Output(), "did not fit the table", "not up to date")
		}
	})
}

func TestPoliciesTreatTheIngressAlikeOnEveryNode(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		c.setPolicy("deny", denyAll)
		at := c.run(c.server("web", "web", c.a), c.server("caller", "caller", c.b))
		c.expose("web", "web", nil)
		c.KubectlWith(host.IngressTo("web"), "apply", "-f", "-")
		site := func(node *host.Node) string { return "http://" + node.IP + "/name" }
		for _, node := range c.nodes {
			c.awaitError(host.Get, site(node), "502 Bad Gateway")
		}

		c.setPolicy("ingress", host.FromIngress)
		for _, node := range c.nodes {
			c.awaitAnswers(host.Get, site(node), "web")
		}
		// Nothing else of another node comes in with the Ingress. The policy for the caller is for its own node's Ingress as for the others'.
		const toNodes = "podSelector: {matchLabels: {app: caller}}, policyTypes: [Egress], egress: "
		c.setPolicy("caller", toNodes+"[{ports: [{port: 80}]}]")
		web := "http://" + at["web"] + ":8080/name"
		h.AwaitOutcomes(h.Reaches("caller", site(c.a)), h.Reaches("caller", site(c.b)), h.Reaches("caller", site(c.c)),
			host.Not(host.Fetches("node b", c.b.Get, web)), host.Not(host.Fetches("node c", c.c.Get, web)))
		c.setPolicy("caller", toNodes+"[{to: [{ipBlock: {cidr: 0.0.0.0/0, except: ["+host.LANAddress+"/24]}}]}]")
		h.AwaitOutcomes(host.Not(h.Reaches("caller", site(c.a))), host.Not(h.Reaches("caller", site(c.b))), h.Reaches("caller", site(c.c)))
	})
}

func TestPoliciesHoldFromTheFirstProcessAndThroughOutages(t *testing.T) {
	onTwoNodes(t, func(*cluster) {}, func(c *cluster) {
		h := c.h
		reaches, not := h.Reaches, host.Not
		server := h.ServePeer(host.LANAddress)
		at := c.run(c.server("db", "db", c.a), c.server("web", "web", c.b), c.server("stranger", "none", c.b), c.server("friend", "web", c.a))
		db := "http://" + at["db"] + ":8080/name"

		// The agent hears of the first policy and of its pod in the same instant.
		eager := c.server("eager", "eager", c.a, "--get="+server)
		c.a.Agent.Signal(syscall.SIGSTOP)
		c.setPolicy("eager", "podSelector: {matchLabels: {app: eager}}, policyTypes: [Egress]")
		_, err := c.pods.Create(t.Context(), eager, metav1.CreateOptions{})
		h.Must(err)
		c.a.Agent.Signal(syscall.SIGCONT)
		c.run(c.server("free", "none", c.b, "--get="+server))
		h.Evidence.Await("free answered")
		h.Evidence.Await("eager unanswered")

		c.setPolicy("db", onDB+"ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]")
		c.setPolicy("stranger", "podSelector: {matchLabels: {app: none}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]")
		stranger := "http://" + at["stranger"] + ":8080/name"
		fenced := []host.Attempt{reaches("web", db), not(reaches("stranger", db)), reaches("friend", stranger), not(reaches("db", stranger))}
		h.AwaitOutcomes(fenced...)
		whole := func() string { return c.a.Shell("nft list table ip berth-policy 2>&1 | sort") }
		before := whole()
		for _, flush := range []string{"nft flush table ip berth-policy", "nft flush ruleset"} {
			c.a.Shell(flush)
			h.Eventually(func() error { return host.Missing(whole(), before) })
		}

		// An agent that has lost what it stored leaves the rules as they are, and starts no pod that they could not fence.
		h.Eventually(func() error { return host.Missing(c.a.Shell("cat "+host.RootDir+"/sources/api.json"), "eager") })
		c.Restart(func() {
			c.a.Agent.Crash(func() { c.a.Run("rm", host.RootDir+"/sources/policies.json") })
			static := c.server("static", "none", c.a)
			static.Spec.NodeName = ""
			c.a.Apply(static)
			c.a.AwaitStatus("/pods", "waiting for the cluster's NetworkPolicies")
			c.a.AwaitStatus("/readyz", "policies.json is lost")
			h.Must(host.Outcomes(fenced...))
		})
		h.Evidence.Await("static start")

		// After a boot without the control plane, each pod has the address by which the other node knows it.
		h.Eventually(func() error {
			stored, _ := c.a.Try("cat", host.RootDir+"/sources/policies.json")
			return host.Missing(stored, `"friend"`, `"stranger"`)
		})
		c.a.Agent.Halt(func() {
			c.Stop(syscall.SIGKILL)
			c.a.Reboot()
		})
		h.Evidence.AwaitNth("eager unanswered", 2)
		h.Evidence.Expect(0, "eager answered")
		h.AwaitOutcomes(fenced[:2]...)
		c.a.Agent.Stop(syscall.SIGTERM)
		h.Must(host.Outcomes(fenced[:2]...))
		c.a.Run(host.Program("berth-agent"), append([]string{"reset"}, c.a.AgentFlags()...)...)
		h.Lacks(c.a.Shell("nft list tables; ls -R /run "+host.RootDir), "polic")
	})
}

func TestAPolicyKeepsAStrangerFromTheExamplesDatabaseAndSaysWhereItCannot(t *testing.T) {
	onTwoNodes(t, func(c *cluster) {
		for _, node := range c.nodes {
			example.WriteImages(c.h, node.Path(host.RootDir+"/images"))
		}
	}, func(c *cluster) {
		h := c.h
		c.Kubectl("apply", "-f", example.Dir)
		c.run(c.server("stranger-a", "none", c.a), c.server("stranger-b", "none", c.b))
		c.Kubectl("rollout", "status", "deployment/web")
		c.Kubectl("create", "job", "now", "--from=cronjob/dump")
		c.awaitError(host.Get, "http://"+c.a.IP+example.Port, "This is visit")
		db := c.pods.Await("db-0", host.IsReady).Status.PodIP
		for _, stranger := range []string{"stranger-a", "stranger-b"} {
			c.awaitAnswer(stranger, "resolve", "A db", db)
		}
		h.Must(host.Outcomes(host.Not(h.Reaches("stranger-a", "http://db:6379")), host.Not(h.Reaches("stranger-b", "http://db:6379"))))
		c.Kubectl("wait", "--for=condition=Complete", "job/now")

		c.a.Write("/etc/cni/net.d/10-mine.conflist", `{"cniVersion": "0.4.0", "name": "mine", "plugins": [{"type": "ptp",
			"ipam": {"type": "host-local", "subnet": "172.30.0.0/24"}}]}`)
		c.run(c.server("own-cni", "other", c.a))
		c.b.Agent.Stop(syscall.SIGTERM)
		// So it is with an agent of an earlier release.
		c.Kubectl("annotate", "node", "b", policyfeed.Annotation+"-")
		h.Contains(c.KubectlWith(host.Policy("deny", denyAll), "apply", "-f", "-"), "does not enforce NetworkPolicies on 1 node(s): b has")
		c.AwaitKubectl("get events --field-selector=reason=NetworkPolicyNotEnforced", "pod/own-cni", "CNI configuration", "pod/stranger-b", "needs an upgrade")
		h.Contains(doctor(c.a), "left to the CNI plugin")
	})
}
