package apps

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// A bare Pod is on the bridge, and a workload's has a routed link.
func TestPoliciesFenceBarePodsAndWorkloads(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		reaches, not := h.Reaches, host.Not
		outside := h.Outside()
		// With Docker the bridge's frames pass the rules for IP anyway. Without that, Berth must see to it.
		if h.Runtime == host.Containerd {
			h.Shell("setting=/proc/sys/net/bridge/bridge-nf-call-iptables; test ! -e $setting || echo 0 >$setting")
		}
		server := func(name, app string, args ...string) *v1.Pod {
			container := h.Container(name, append([]string{"run", "--port=8080"}, args...)...)
			container.Ports = []v1.ContainerPort{{Name: "http", ContainerPort: 8080}}
			pod := h.Pod(name, container)
			pod.Labels = map[string]string{"app": app}
			return pod
		}
		daemon := func(name, app string) string {
			pod := server(name, app)
			return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s}, spec: {selector: {matchLabels: {name: %[1]s}},\n"+
				"  template: {metadata: {labels: {name: %[1]s, app: %s}}, spec: %s}}}\n", name, app, host.JSON(h, pod.Spec))
		}
		db := server("db", "db")
		db.Spec.Containers[0].Ports[0].HostPort = 8081
		h.Apply(db, server("web", "web"), server("stranger", "none"))
		agent := h.StartAgent()
		at := map[string]string{}
		locate := func(names ...string) {
			settle(h)
			for _, pod := range h.Pods() {
				at[pod.Spec.Containers[0].Name] = pod.Status.PodIP
			}
			for _, name := range names {
				h.Evidence.Ask(name, "name", "")
			}
		}
		url := func(pod string) string { return "http://" + at[pod] + ":8080/name" }
		hostPort, onNode := "http://"+host.NodeIP+":8081/name", h.ServePeer(host.NodeIP)
		locate("db", "web", "stranger")
		h.Must(host.Outcomes(reaches("stranger", url("db")), host.Fetches("outside", outside.Get, hostPort)))
		h.Lacks(h.Run("nft", "list", "tables"), "policy")

		// The pods that run already are from an earlier run of the agent.
		agent.Crash(func() {})
		policies := host.Policy("db", "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: http}, {protocol: SCTP}]}]") +
			host.Policy("eager", `podSelector: {matchLabels: {app: eager}}, policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: none}}}]},
  {to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}]}]`)
		save(h, "policies.yaml", policies)
		save(h, "workloads.yaml", daemon("routed-db", "db")+daemon("routed-web", "web")+daemon("routed-stranger", "none")+
			"---\n{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{port: 80, targetPort: 8080}]}}\n"+
			"---\n{apiVersion: v1, kind: Service, metadata: {name: none}, spec: {selector: {app: none}, ports: [{port: 80, targetPort: 8080}]}}\n")
		h.Apply(server("eager", "eager", "--get="+onNode))
		h.Evidence.Await("eager unanswered")
		everybody := []string{"db", "web", "stranger", "routed-db", "routed-web", "routed-stranger", "eager"}
		locate(everybody...)
		byService := "http://" + get[v1.Service](h, "svc/db").Spec.ClusterIP + "/name"
		fenced := func() []host.Attempt {
			attempts := []host.Attempt{
				reaches("web", hostPort), not(reaches("stranger", hostPort)),
				reaches("eager", "http://none/name"), reaches("eager", url("stranger")), not(reaches("eager", url("web"))), reaches("stranger", url("web")), reaches("db", url("web")),
			}
			for _, target := range []string{url("db"), url("routed-db"), byService} {
				attempts = append(attempts, reaches("web", target), reaches("routed-web", target), host.Fetches("the node", h.Get, target),
					not(reaches("stranger", target)), not(reaches("routed-stranger", target)))
			}
			return attempts
		}
		h.Must(host.Outcomes(append(fenced(), not(host.Fetches("outside", outside.Get, hostPort)))...))
		h.Contains(berth(h, "describe networkpolicy/db"), "It isolates 2 pods")

		h.Evidence.Ask("db", "listen-sctp", "")
		for _, packet := range [][3]string{{"stranger", "web", "forged"}, {"routed-stranger", "routed-web", "forged"}, {"web", "web", "true"}} {
			h.Evidence.Ask(packet[0], "send-sctp", fmt.Sprintf("%s %s:9 %s", at[packet[1]], at["db"], packet[2]))
		}
		h.Eventually(func() error { return host.Missing(h.Evidence.Ask("db", "heard-sctp", ""), "true") })
		host.Equal(h, "the packets that have arrived", h.Evidence.Ask("db", "heard-sctp", ""), "true")

		h.Run("nft", "flush", "ruleset")
		h.Eventually(func() error {
			return host.Missing(h.Run("nft", "list", "ruleset"), "table bridge berth-policy", "default/db")
		})
		// A broken file takes no policy away, even through a power cut.
		save(h, "policies.yaml", strings.Replace(policies, "podSelector", "podSelectr", 1))
		awaitOutput(h, "describe networkpolicy/db", "podSelectr")
		agent.Crash(h.Reboot)
		h.Evidence.AwaitNth("eager unanswered", 2)
		h.Evidence.Expect(0, "eager answered")
		save(h, "policies.yaml", policies)
		locate(everybody...)
		h.Must(host.Outcomes(fenced()...))

		remove(h, "policies.yaml")
		h.Eventually(func() error {
			if tables := h.Run("nft", "list", "tables"); strings.Contains(tables, "policy") {
				return fmt.Errorf("the tables are %s", tables)
			}
			return nil
		})
		h.Must(host.Outcomes(reaches("stranger", url("db")), reaches("eager", onNode)))
	})
}

func TestAPolicyLetsTheIngressInAndSaysWhereItIsNotEnforced(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside, site := h.Outside(), "http://"+host.NodeIP+"/name"
		container := h.Container("web", "run", "--port=8080")
		container.Ports = []v1.ContainerPort{{Name: "http", ContainerPort: 8080}}
		web := h.Pod("web", container)
		web.Labels = map[string]string{"app": "web"}
		h.Apply(web)
		save(h, "web.yaml", host.Policy("deny", "podSelector: {}, policyTypes: [Ingress, Egress]")+host.IngressTo("web")+
			"---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}\n")
		agent := h.StartAgent()
		h.Eventually(func() error { return host.Missing(fmt.Sprint(outside.Get(site)), "502 Bad Gateway") })
		save(h, "ingress.yaml", host.Policy("ingress", host.FromIngress))
		h.AwaitOutcomes(host.Fetches("outside", outside.Get, site))

		h.Write("/etc/cni/net.d/10-mine.conflist", `{"cniVersion": "0.4.0", "name": "mine", "plugins": [{"type": "ptp",
			"ipam": {"type": "host-local", "subnet": "172.30.0.0/24"}}]}`)
		h.Apply(h.Pod("own-cni", h.Container("own-cni", "run")))
		awaitOutput(h, "describe networkpolicy/deny", "It isolates 1 pod;", "does not enforce it on pod own-cni", "CNI configuration")
		h.Eventually(func() error {
			return host.Missing(agent.Output(), "a NetworkPolicy is not enforced on a pod", "policy=deny")
		})
	})
}
