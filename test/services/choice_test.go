package services

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

func TestServicesPreferNearEndpointsAndFallBackOnTerminatingOnes(t *testing.T) {
	onCluster(t, nil, func(c *cluster) {
		h := c.h
		c.Kubectl("label", "nodes", "a", "b", v1.LabelTopologyZone+"=east")
		c.Kubectl("label", "nodes", "c", v1.LabelTopologyZone+"=west")
		last := c.server("web-a", "web", c.a, "--stubborn")
		last.Spec.Containers[0].ReadinessProbe = &v1.Probe{
			ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(9090)}}, PeriodSeconds: 1, TimeoutSeconds: 20, FailureThreshold: 1,
		}
		_, err := c.pods.Create(t.Context(), last, metav1.CreateOptions{})
		h.Must(err)
		h.Evidence.Await("web-a start")
		h.Evidence.Ask("web-a", "healthy", "yes")
		c.run(c.server("web-b", "web", c.b), c.server("web-c", "web", c.c))
		url := func(name string, change func(*v1.ServiceSpec)) string {
			return "http://" + c.expose(name, "web", change).Spec.ClusterIP + "/name"
		}
		web := url("web", nil)
		zone := url("zone", func(s *v1.ServiceSpec) { s.TrafficDistribution = new(v1.ServiceTrafficDistributionPreferSameZone) })
		node := url("node", func(s *v1.ServiceSpec) { s.TrafficDistribution = new(v1.ServiceTrafficDistributionPreferSameNode) })
		local := url("local", func(s *v1.ServiceSpec) { s.InternalTrafficPolicy = new(v1.ServiceInternalTrafficPolicyLocal) })
		all := url("all", func(s *v1.ServiceSpec) { s.PublishNotReadyAddresses = true })
		c.awaitAnswers(c.b.Get, zone, "web-a", "web-b")
		c.awaitAnswers(c.c.Get, zone, "web-c")
		c.awaitAnswers(c.a.Get, local, "web-a")
		c.awaitAnswers(c.b.Get, all, "web-a", "web-b", "web-c")
		c.awaitAnswers(c.b.Get, node, "web-b")

		c.Kubectl("delete", "pod", "web-b")
		c.awaitAnswers(c.b.Get, node, "web-a")
		c.Kubectl("label", "nodes", "b", "--overwrite", v1.LabelTopologyZone+"=north")
		c.awaitAnswers(c.b.Get, zone, "web-a", "web-c")

		// The drain would otherwise take half of the grace period, which is longer than the test waits.
		h.Must(c.pods.Delete(t.Context(), "web-a", *metav1.NewDeleteOptions(3600)))
		h.Evidence.Await("web-a SIGTERM")
		h.Must(answers(c.a.Get, web, "web-c"))
		h.Must(answers(c.a.Get, zone, "web-c"))
		h.Must(answers(c.a.Get, local, "web-a"))
		h.Must(answers(c.b.Get, all, "web-a", "web-c"))

		c.Kubectl("delete", "pod", "web-c")
		for _, from := range []*host.Node{c.a, c.c} {
			c.awaitAnswers(from.Get, web, "web-a")
		}
		h.Evidence.Ask("web-a", "healthy", "")
		c.awaitError(c.c.Get, web, "connection refused")
		h.Lacks(c.Kubectl("get", "events"), "DrainIncomplete")
	}, "--drain-timeout=1h")
}
