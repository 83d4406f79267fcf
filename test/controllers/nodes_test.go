package controllers

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// The grace period is many heartbeats long, so that a busy machine silences no node.
const (
	shortGrace    = "--node-monitor-grace-period=4s"
	fastHeartbeat = "--node-status-update-frequency=250ms"
)

func isUnready(pod *v1.Pod) bool { return !host.IsReady(pod) }

func isLost(pod *v1.Pod) bool { return pod.Status.Reason == "NodeLost" && pod.DeletionTimestamp != nil }

func (c *cluster) stays(names ...string) {
	c.h.T.Helper()
	for _, name := range names {
		c.h.Lacks(host.JSON(c.h, c.podNow(name)), "deletionTimestamp", "NodeLost")
	}
}

func TestALostNodesPodsAreEvictedAsTheyTolerateAndTheRestSurviveItsReturn(t *testing.T) {
	onClusterWith(t, []string{fastHeartbeat}, func(c *cluster) {
		set := c.replicaSet("web", 2)
		set.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(2))
		set.Spec.Template.Spec.Tolerations = []v1.Toleration{{Key: v1.TaintNodeUnreachable, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(1))}}
		apply(c, set)
		c.submit("patient", "nodeName: b")
		c.submit("slow", "{nodeName: b, terminationGracePeriodSeconds: 600, tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 1}]}")
		replica := c.replicaOn("b", c.awaitReady("web", 2))
		for _, name := range []string{"patient", "slow", replica} {
			c.pods.Await(name, host.IsReady)
			c.h.Evidence.Await(name + " start")
		}
		history := c.pods.Follow(replica)

		c.b.Disconnect()
		c.AwaitKubectl("get node b -o jsonpath={.status.conditions[?(@.type==\"Ready\")].status}{.spec.taints}", "Unknown", v1.TaintNodeUnreachable, "NoSchedule", "NoExecute")
		c.pods.Await("patient", isUnready)
		c.pods.Await("slow", isLost)
		c.AwaitKubectl("get pod slow", " Unknown ")
		c.AwaitKubectl("describe pod slow", "NodeLost", "evicted from node b, which has gone silent")
		versions := history()
		deleted := slices.IndexFunc(versions, func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil })
		host.Equal(c.h, "the reason before the delete", versions[deleted-1].Status.Reason, "NodeLost")
		host.Equal(c.h, "the delete's grace period", *versions[deleted].DeletionGracePeriodSeconds, 2)
		for _, pod := range c.awaitReady("web", 2) {
			host.Equal(c.h, "a replica's node", pod.Spec.NodeName, "a")
		}
		c.stays("patient")

		c.b.Reconnect()
		c.pods.Await("patient", host.IsReady)
		c.h.Evidence.Await(replica + " SIGTERM")
		c.h.Evidence.Await("slow SIGTERM")
		c.pods.AwaitGone("slow")
		c.submit("after", "nodeSelector: {kubernetes.io/hostname: b}")
		c.pods.Await("after", host.IsReady)
		host.Equal(c.h, "taints", c.Kubectl("get", "node", "b", "-o", "jsonpath={.spec.taints}"), "")
		c.h.Evidence.Expect(1, "patient start")
		c.h.Evidence.Expect(0, "patient SIGTERM")
	}, shortGrace)
}

func TestNothingIsEvictedWhileEveryNodeIsSilent(t *testing.T) {
	onClusterWith(t, []string{fastHeartbeat}, func(c *cluster) {
		c.b.Apply(c.h.Pod("static"))
		apply(c, c.daemonSet("daemon"))
		c.submit("returning", "nodeName: a")
		c.submit("lost", "{nodeName: b, terminationGracePeriodSeconds: 1}")
		all := []string{"returning", "lost", "static-b", c.replicaOn("b", c.awaitReady("daemon", 2))}
		for _, name := range all {
			c.pods.Await(name, host.IsReady)
		}

		c.a.Disconnect()
		c.b.Disconnect()
		for _, name := range all {
			c.pods.Await(name, isUnready)
		}
		c.stays(all...)
		c.Restart(func() {})
		c.pods = c.h.PodsOf(c.Client)
		c.outlastGracePeriod()
		c.stays(all...)

		c.a.Reconnect()
		c.pods.Await("returning", host.IsReady)
		c.pods.Await("lost", isLost)
		c.outlastGracePeriod()
		c.stays("returning", all[2], all[3])
		host.Equal(c.h, "the pod is there, with force off", isLost(c.podNow("lost")), true)

		c.Kubectl("delete", "node", "b")
		for _, name := range all[1:] {
			c.pods.AwaitGone(name)
		}
		c.h.Evidence.Expect(0, "returning SIGTERM")
	}, shortGrace, "--pod-eviction-timeout=0", "--force-delete-lost-pods=false")
}

// outlastGracePeriod waits by the control plane's clock, which collects a pod of an absent node after that long.
func (c *cluster) outlastGracePeriod() {
	c.h.T.Helper()
	began := time.Now()
	c.submit("stray", "nodeName: absent")
	versions := c.pods.Follow("stray")()
	last := versions[len(versions)-1]
	host.Equal(c.h, "a stray pod's end", fmt.Sprint(last.Status.Phase, " ", podCondition(last, v1.DisruptionTarget).Reason), "Failed DeletionByPodGC")
	if took := time.Since(began); took < 4*time.Second {
		c.h.T.Errorf("a stray pod was collected after %s, within the grace period", took)
	}
}

func TestTheOldestFinishedPodsAreCollected(t *testing.T) {
	onPaper(t, func(c *cluster) {
		c.addPaperNode("n", "", v1.ConditionTrue)
		c.submit("running", "nodeName: n")
		for _, name := range []string{"old", "newer", "newest"} {
			c.submit(name, "nodeName: n")
			c.Kubectl("patch", "pod", name, "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
		}
		c.pods.AwaitGone("old")
		c.stays("running", "newer", "newest")

		for _, flag := range []string{"--node-monitor-grace-period=0", "--pod-eviction-timeout=-1s", "--node-eviction-rate=NaN", "--terminated-pod-gc-threshold=-1"} {
			output, _ := c.TryCommand(flag)
			name, _, _ := strings.Cut(flag, "=")
			c.h.Contains(output, name+" must")
		}
	}, "--terminated-pod-gc-threshold=2")
}
