package api

import (
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/internal/trust"
	"berth/test/framework/host"
)

// expectPodRange requires what nodes are told, and the share of a first Node. It leaves no Node.
func (c *cluster) expectPodRange(server *host.ControlPlane, network, bits string) {
	c.h.T.Helper()
	c.h.Contains(server.Kubectl("get", "--raw", trust.RangesPath), `"pods": "`+network+bits+`"`)
	host.Equal(c.h, "podCIDR", create(c, server.Client.CoreV1().Nodes(), &v1.Node{ObjectMeta: named("a")}).Spec.PodCIDR, network+"/24")
	server.Kubectl("delete", "node", "a")
}

func TestAClusterKeepsItsPodRange(t *testing.T) {
	onBoth(t, func(c *cluster) {
		h, flags := c.h, c.Flags
		expect := func(network, bits string) {
			h.T.Helper()
			c.expectPodRange(c.ControlPlane, network, bits)
			if c.etcd != nil {
				second := c.startSecond(apiAlone)
				c.expectPodRange(second, network, bits)
				second.Stop(syscall.SIGKILL)
			}
		}
		expect("10.58.0.0", "/15")
		c.Restart(func() {
			refusedToRun(h, 1, append(words("--service-cluster-ip-range=10.59.0.0/16"), flags...), "10.58.0.0/15", "must not overlap")
			refusedToRun(h, 1, append(words("--node-cidr-mask-size=8"), flags...), "from 15")
		})
		c.expectPodRange(c.ControlPlane, "10.58.0.0", "/15")

		// This is the store of a release that kept no record.
		h.Must(errorOf(c.store().Delete(c.ctx, "/berth/pod-range")))
		c.Restart(func() {})
		expect("10.88.0.0", "/15")

		c.Restart(func() { c.Flags = append(words("--cluster-cidr=10.20.0.0/16"), flags...) })
		expect("10.20.0.0", "/16")
		c.Restart(func() { c.Flags = flags })
		c.expectPodRange(c.ControlPlane, "10.20.0.0", "/16")
	})
}
