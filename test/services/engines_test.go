package services

import (
	"fmt"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// engineNetwork is a network of another engine, with its name and bridge.
const engineNetwork = `{"cniVersion": "0.4.0", "name": %q, "plugins": [{"type": "bridge", "bridge": %q, "isGateway": true, "ipMasq": true,
	"ipam": {"type": "host-local", "routes": [{"dst": "0.0.0.0/0"}], "ranges": [[{"subnet": "172.29.0.0/16"}]]}}]}`

func (c *cluster) rangeOf(node *host.Node) netip.Prefix {
	c.AwaitKubectl("get node "+node.Name+" -o jsonpath={.spec.podCIDR}", "/")
	return netip.MustParsePrefix(c.Kubectl("get", "node", node.Name, "-o", "jsonpath={.spec.podCIDR}"))
}

func doctor(node *host.Node) string {
	report, _ := node.Try(host.Program("berth-agent"), append([]string{"doctor"}, node.AgentFlags()...)...)
	return report
}

func TestOtherEnginesNetworksAreLeftAloneAndAWrongRangeIsReported(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.a.Write("/etc/cni/net.d/87-podman-bridge.conflist", fmt.Sprintf(engineNetwork, "podman", "cni-podman0"))
		c.c.Write("/etc/cni/net.d/87-podman-bridge.conflist", fmt.Sprintf(engineNetwork, "podman", "cni-podman0"))
		c.c.Write("/etc/cni/net.d/90-mine.conflist", fmt.Sprintf(engineNetwork, "mine", "mine0"))
	}, func(c *cluster) {
		h := c.h
		addresses := c.run(c.server("on-a", "web", c.a), c.server("on-b", "web", c.b), c.server("astray", "none", c.c))
		c.b.Write("/etc/cni/net.d/app.conflist", fmt.Sprintf(engineNetwork, "app", "cni-podman1"))
		addresses["later"] = c.run(c.server("later", "web", c.b))["later"]
		for pod, node := range map[string]*host.Node{"on-a": c.a, "later": c.b} {
			if !c.rangeOf(node).Contains(netip.MustParseAddr(addresses[pod])) {
				t.Fatalf("pod %s has the address %s, outside its node's range", pod, addresses[pod])
			}
		}
		c.awaitAnswer("on-a", "get", "http://"+addresses["later"]+":8080/peer", addresses["on-a"])
		h.Contains(doctor(c.a), "cni            ok", "left to other engines: 87-podman-bridge.conflist (Podman)")

		astray := c.pods.Await("astray", func(pod *v1.Pod) bool { return pod.Status.Reason == "AddressOutOfRange" })
		h.Contains(astray.Status.Message, "the CNI network mine", addresses["astray"], c.rangeOf(c.c).String())
		c.AwaitKubectl("get events", "AddressOutOfRange")
		h.Contains(doctor(c.c), "cni            FAILED", "gives addresses from 172.29.0.0/16, outside the node's range")
	})
}
