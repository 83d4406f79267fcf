package services

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/network/clustercache"
	"berth/test/framework/host"
)

// countClear counts the packets on the link that are for or from a pod, in VXLAN, or for the port of a pod on the host's network.
const countClear = `nft "add table bridge wire; flush table bridge wire; add chain bridge wire link { type filter hook prerouting priority 0; }
	add rule bridge wire link ip daddr $1 counter; add rule bridge wire link udp dport { 4789, 8081 } counter"`

// test/vm has a kernel with WireGuard. Here another program holds its port, which has the same effect as a kernel without it.
func TestNodesThatCannotEncryptSendNothingAndSayWhy(t *testing.T) {
	onTwoNodes(t, func(*cluster) {}, func(c *cluster) {
		h, onHost := c.h, c.h.Pod("on-host", c.h.Container("on-host", "run", "--port=8081"))
		onHost.Spec.NodeName, onHost.Spec.HostNetwork = c.a.Name, true
		addresses := c.run(c.server("on-a", "web", c.a), c.server("on-b", "web", c.b), onHost)
		c.awaitPodTraffic(addresses)
		c.awaitAnswer("on-b", "get", "http://"+c.a.IP+":8081/name", "on-host")
		// The test's own address stands for one that a node sends from, which anybody on the way could forge.
		sender := &v1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
		sender.Name, sender.Annotations = "sender", map[string]string{clustercache.SourcesAnnotation: host.LANAddress}
		c.KubectlWith(host.JSON(h, sender), "create", "-f", "-")
		h.Run("ip", "route", "add", addresses["on-b"], "via", c.b.IP)
		onB := "http://" + addresses["on-b"] + ":8080/name"
		c.awaitAnswers(host.Get, onB, "on-b")
		for _, node := range c.nodes {
			node.Listen("udp4", ":51890")
		}
		expectNothingSent := func() {
			t.Helper()
			h.Shell(countClear, "10.58.0.0/15")
			for pod, to := range map[string]string{"on-a": addresses["on-b"] + ":8080", "on-b": c.a.IP + ":8081", "on-host": addresses["on-b"] + ":8080"} {
				if answer, err := h.Evidence.Try(pod, "udp", to); err == nil {
					t.Errorf("%s has got %q from %s", pod, answer, to)
				}
			}
			h.Contains(h.Run("nft", "list", "table", "bridge", "wire"), "/15 counter packets 0 ", "} counter packets 0 ")
		}

		c.Flags = []string{"--wireguard"}
		c.Restart(func() {})
		why := "another program holds UDP port 51890"
		for _, node := range c.nodes {
			node.AwaitStatus("/readyz", "[-]wireguard failed")
		}
		if _, err := os.Stat("/sys/module/wireguard"); err != nil {
			why = "the kernel has no WireGuard"
		}
		c.AwaitKubectl("describe node a", "NetworkUnavailable", why, "node.kubernetes.io/network-unavailable:NoSchedule")
		report, _ := c.a.Try(host.Program("berth-agent"), "doctor")
		h.Contains(report, why)
		expectNothingSent()
		h.Unanswered("from a node's address, in clear", host.Get, onB)
		c.Kubectl("delete", "node", sender.Name)
		h.Contains(c.Kubectl("exec", "on-b", "--", "/workload", "task", "--say=reached"), "reached")

		// Like an agent of the first release, kubectl does not say that it heeds the setting.
		asOldAgent := func() string {
			return c.a.Run(host.Program("kubectl"), "--kubeconfig="+host.RootDir+"/kubeconfig", "get", "--raw", "/api/v1/nodes")
		}
		h.Contains(asOldAgent(), `"name":"a"`)
		h.Lacks(asOldAgent(), `"name":"b"`)
		h.Contains(c.Output(), "its agent is too old")

		// As after a reboot, the kernel has nothing, and the control plane is away.
		c.Stop(syscall.SIGTERM)
		c.a.Agent.Crash(func() {
			c.a.Shell("nft delete table ip berth-guard-wireguard; ip route flush table 51890; ip route flush protocol 190")
		})
		expectNothingSent()

		c.Flags = nil
		c.Start()
		h.Contains(asOldAgent(), `"name":"b"`)
		c.awaitPodTraffic(addresses)
		c.awaitAnswer("on-b", "get", "http://"+c.a.IP+":8081/name", "on-host")
		h.Eventually(func() error {
			left := c.a.Shell("{ ip rule; ip route show table all; nft list tables; } | grep -e 51890 -e 'goto 193' -e wireguard || true")
			return host.Missing(fmt.Sprint("<", left, c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].spec.taints}"), ">"), "<>")
		})
		h.Evidence.Undisturbed("on-a", "on-b", "on-host")
	})
}
