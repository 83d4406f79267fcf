package controllers

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/test/framework/host"
)

func TestAnExtendedResourceGoesToOnePodAtATimeAlsoOffline(t *testing.T) {
	onClusterWith(t, []string{"--node-status-update-frequency=1s"}, func(c *cluster) {
		h := c.h
		submit := func(name, spec string) {
			container := h.Container(name)
			container.Resources.Limits = v1.ResourceList{"example.com/dongle": resource.MustParse("1")}
			c.submit(name, spec, container)
		}
		submit("scheduled", "")
		c.AwaitKubectl("get events", "insufficient example.com/dongle")
		c.Kubectl("patch", "node", "a", "--subresource=status", "-p", `{"status": {"capacity": {"example.com/dongle": "1"}}}`)
		host.Equal(h, "the node", c.pods.Await("scheduled", host.IsReady).Spec.NodeName, "a")

		submit("pinned", "nodeName: a")
		waiting := c.pods.Await("pinned", func(pod *v1.Pod) bool { return pod.Status.Reason == "OutOfexample.com/dongle" })
		host.Equal(h, "the phase", waiting.Status.Phase, v1.PodPending)
		c.Kubectl("delete", "pod", "scheduled")
		h.Evidence.Await("pinned start")

		c.a.RebootOffline(`"pinned"`)
		h.Evidence.AwaitNth("pinned start", 2)
	})
}
