package controllers

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
	"berth/test/framework/load"
)

func TestADrainOfBothReplicasLosesNoRequest(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, web := c.h, c.rolling("web", 2, 1, 0, "run", "--port=8080")
		web.Spec.Template.Spec.Containers[0].ReadinessProbe = &v1.Probe{PeriodSeconds: 1, ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(8080)}}}
		c.Kubectl("cordon", "b")
		apply(c, web)
		c.Kubectl("expose", "deployment/web", "--port=80", "--target-port=8080")
		c.Kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=1")
		c.submit("client", "{nodeName: b}")
		c.awaitReady("web", 2)
		c.Kubectl("uncordon", "b")
		c.awaitOutput("1", "get", "pdb/web", "-o", "jsonpath={.status.disruptionsAllowed}")
		h.Evidence.Await("client start")
		c.awaitAnswer("client", "get", "http://web/env?arg=HOME", h.Evidence.Ask(c.podsOf("web")[0].Name, "env", "HOME"))

		seen := c.watchExtremes("web")
		h.Evidence.Ask("client", "start-load", "http://web/name")
		h.Contains(c.Kubectl("drain", "a"), "PodDisruptionBudget web needs 1 healthy, and 0 would be left", "node/a drained")
		for _, pod := range c.awaitReady("web", 2) {
			host.Equal(h, "a replica's node", pod.Spec.NodeName, "b")
		}
		report, got := h.Evidence.Ask("client", "stop-load", ""), load.Result{}
		_, err := fmt.Sscanf(report, load.Format, &got.Sent, &got.Failed, &got.Answers)
		h.Must(err)
		t.Log(report)
		if got.Failed > 0 || got.Sent < 50 || got.Answers < 2 {
			t.Errorf("the client reports %s", report)
		}
		host.Equal(h, "the fewest ready", seen().fewestReady, 1)
	})
}

func TestADrainThatALocalVolumeHoldsSaysSo(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		c.Kubectl("cordon", "b")
		apply(c, withClaim(c.statefulSet("db", 2)))
		c.Kubectl("create", "pdb", "db", "--selector=app=db", "--max-unavailable=1")
		c.awaitReady("db", 2)
		c.Kubectl("uncordon", "b")
		c.awaitOutput("1", "get", "pdb/db", "-o", "jsonpath={.status.disruptionsAllowed}")
		h.Contains(c.Kubectl("drain", "a", "--pod-selector=apps.kubernetes.io/pod-index=1"),
			"Warning: pod default/db-1 cannot run on another node, as its claim data-db-1 has the local volume pvc-")
		evict := func() error {
			return c.pods.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "db-0"}})
		}
		h.Eventually(func() error {
			return host.Missing(fmt.Sprint(evict()), "PodDisruptionBudget db needs 1 healthy", "pod db-1 is Pending, as its claim data-db-1", "on node a, which is cordoned")
		})
		h.Evidence.Expect(0, "db-0 SIGTERM")
		c.Kubectl("uncordon", "a")
		h.Eventually(evict)
	})
}
