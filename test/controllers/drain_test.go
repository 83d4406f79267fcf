package controllers

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func TestDrainAndTaintsMovePodsGracefully(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.a.Apply(c.h.Pod("static"))
		apply(c, c.replicaSet("web", 2))
		moved := c.replicaOn("a", c.awaitReady("web", 2))
		c.pods.Await("static-a", host.IsReady)
		c.h.Evidence.Await(moved + " start")

		evict := func(name string, options metav1.DeleteOptions) error {
			return c.pods.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name}, DeleteOptions: &options})
		}
		host.Equal(c.h, "an absent pod is not found", apierrors.IsNotFound(evict("absent", metav1.DeleteOptions{})), true)
		host.Equal(c.h, "another UID conflicts", apierrors.IsConflict(evict(moved, *metav1.NewPreconditionDeleteOptions("another"))), true)
		host.Equal(c.h, "an old version conflicts", apierrors.IsConflict(evict(moved, *metav1.NewRVDeletionPrecondition("1"))), true)
		host.Equal(c.h, "a bad option is invalid", apierrors.IsInvalid(evict(moved, metav1.DeleteOptions{DryRun: []string{"maybe"}})), true)
		c.h.Must(evict(moved, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		c.h.Lacks(host.JSON(c.h, c.podNow(moved)), "deletionTimestamp", "DisruptionTarget")

		history := c.pods.Follow(moved)
		c.h.Contains(c.Kubectl("drain", "a", "--grace-period=17"), "node/a cordoned", "pod/"+moved+" evicted", "node/a drained")
		versions := history()
		host.Equal(c.h, "the disruption", podCondition(versions[len(versions)-1], v1.DisruptionTarget).Reason, "EvictionByEvictionAPI")
		c.h.Contains(host.JSON(c.h, versions), `"deletionGracePeriodSeconds": 17`)
		c.h.Evidence.Expect(1, moved+" SIGTERM")
		for _, pod := range c.awaitReady("web", 2) {
			host.Equal(c.h, "a replica's node", pod.Spec.NodeName, "b")
		}
		c.AwaitKubectl("get node a", "Ready,SchedulingDisabled")
		c.Kubectl("uncordon", "a")

		const onA = "{nodeSelector: {kubernetes.io/hostname: a}, tolerations: ["
		c.submit("intolerant", onA+"]}")
		c.submit("brief", onA+"{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]}")
		c.submit("lasting", onA+"{key: repair, operator: Exists}]}")
		for _, name := range []string{"intolerant", "brief", "lasting"} {
			c.h.Evidence.Await(name + " start")
		}
		tainted := time.Now()
		c.Kubectl("taint", "node", "a", "repair:NoExecute")
		c.h.Evidence.Await("intolerant SIGTERM")
		if stayed := c.h.Evidence.Await("brief SIGTERM").Sub(tainted); stayed < time.Second {
			t.Errorf("the pod that tolerates the taint for 1s was stopped after %s", stayed)
		}
		c.pods.AwaitGone("brief")
		c.AwaitKubectl("get events", "evicted from node a by its taint repair:NoExecute")
		c.h.Evidence.Expect(0, "lasting SIGTERM", "static SIGTERM")
	})
}

func (c *cluster) replicaOn(node string, pods []v1.Pod) string {
	c.h.T.Helper()
	for _, pod := range pods {
		if pod.Spec.NodeName == node {
			return pod.Name
		}
	}
	c.h.T.Fatalf("no replica is on node %s", node)
	return ""
}
