package controllers

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func (c *cluster) daemonSet(app string, args ...string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.DaemonSetSpec{Selector: selecting(app), Template: c.template(app, args...)},
	}
}

// awaitDaemons waits until the app has one ready pod on each of the nodes and no other, and returns them by node.
func (c *cluster) awaitDaemons(app string, nodes ...string) map[string]v1.Pod {
	c.h.T.Helper()
	byNode := map[string]v1.Pod{}
	for _, pod := range c.awaitReady(app, len(nodes)) {
		byNode[pod.Spec.NodeName] = pod
	}
	for _, node := range nodes {
		host.Equal(c.h, "the node of the daemon for "+node, byNode[node].Spec.NodeName, node)
	}
	return byNode
}

func TestADaemonSetFollowsNodesAndRollsWithinItsBounds(t *testing.T) {
	onCluster(t, func(c *cluster) {
		c.Kubectl("label", "node/a", "role=edge")
		c.Kubectl("cordon", "b")
		set := c.daemonSet("daemon")
		set.Spec.Template.Spec.NodeSelector = map[string]string{"role": "edge"}
		apply(c, set)
		c.awaitDaemons("daemon", "a")
		c.Kubectl("label", "node/b", "role=edge")
		c.awaitDaemons("daemon", "a", "b")

		roll := func(want extremes, command ...string) {
			t.Helper()
			// The bounds protect only pods that are available.
			c.Kubectl("rollout", "status", "daemonset/daemon")
			before, seen := c.awaitDaemons("daemon", "a", "b"), c.watchExtremes("daemon")
			c.Kubectl(append(command, "daemonset/daemon")...)
			c.Kubectl("rollout", "status", "daemonset/daemon")
			for node, pod := range c.awaitDaemons("daemon", "a", "b") {
				host.Equal(c.h, "the old pod stayed on "+node, pod.UID == before[node].UID, false)
			}
			host.Equal(c.h, "the extremes", seen(), want)
		}
		roll(extremes{most: 2, fewestReady: 1, versions: 2}, "rollout", "restart")
		c.Kubectl("patch", "daemonset/daemon", "-p", `{"spec":{"minReadySeconds":1,"updateStrategy":{"rollingUpdate":{"maxSurge":1,"maxUnavailable":0}}}}`)
		roll(extremes{most: 3, fewestReady: 2, versions: 2}, "rollout", "undo")
		c.h.Contains(strings.Join(strings.Fields(c.Kubectl("rollout", "history", "daemonset/daemon")), " "), "CHANGE-CAUSE 2 <none> 3 <none>")
		c.h.Lacks(host.JSON(c.h, c.podsOf("daemon")), "restartedAt")

		// A new set adopts the pods, and under OnDelete keeps them although its template differs.
		old := c.awaitDaemons("daemon", "a", "b")
		c.Kubectl("delete", "daemonset/daemon", "--cascade=orphan")
		set.Spec.Template.Annotations = map[string]string{"version": "2"}
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
		apply(c, set)
		const counts = "jsonpath={.status.desiredNumberScheduled} {.status.numberAvailable} {.status.updatedNumberScheduled}|{.status.numberMisscheduled}"
		c.awaitOutput("2 2 |0", "get", "daemonset/daemon", "-o", counts)
		c.Kubectl("delete", "pod", old["a"].Name)
		c.awaitOutput("2 2 1|0", "get", "daemonset/daemon", "-o", counts)

		c.Kubectl("taint", "node", "b", "own=yes:NoSchedule")
		c.awaitOutput("1 1 1|1", "get", "daemonset/daemon", "-o", counts)
		host.Equal(c.h, "the pod on the tainted node", c.awaitDaemons("daemon", "a", "b")["b"].UID, old["b"].UID)
		c.Kubectl("label", "node/b", "role-")
		c.awaitDaemons("daemon", "a")
	})
}
