package controllers

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestAPodOfHigherPriorityWaitsForItsVictimsWholeShutdown(t *testing.T) {
	onClusterWith(t, []string{"--max-pods=1"}, func(c *cluster) {
		h := c.h
		c.Kubectl("create", "priorityclass", "urgent", "--value=1000")
		c.submit("guarded", "nodeSelector: {kubernetes.io/hostname: a}")
		slow := h.Container("batch")
		slow.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"/workload", "preStop", "-gated"}}}}
		c.submit("batch", "nodeSelector: {kubernetes.io/hostname: b}", slow)
		h.Evidence.Await("guarded start")
		h.Evidence.Await("batch start")
		c.Kubectl("create", "pdb", "guarded", "--selector=app=guarded", "--min-available=1")
		c.Kubectl("wait", "pdb/guarded", "--for=jsonpath={.status.currentHealthy}=1")

		c.submit("urgent", "priorityClassName: urgent")
		h.Evidence.Await("batch.preStop start")
		waiting := c.podNow("urgent")
		host.Equal(h, "the nominated node", waiting.Status.NominatedNodeName, "b")
		h.Contains(podCondition(waiting, v1.PodScheduled).Message, "pod limit reached (2); waiting for pods of lower priority to leave node b")
		host.Equal(h, "the victim's condition", podCondition(c.podNow("batch"), v1.DisruptionTarget).Reason, "PreemptionByScheduler")
		c.submit("other", "")
		c.AwaitKubectl("get events", "Preempted", "pod/other")
		h.Evidence.Expect(0, "urgent start", "batch SIGTERM")

		h.Evidence.Open("batch.preStop")
		h.Evidence.Await("batch SIGTERM")
		placed := c.pods.Await("urgent", host.IsReady)
		host.Equal(h, "the node, and the nominated one", placed.Spec.NodeName+placed.Status.NominatedNodeName, "b")
		host.Equal(h, "the other pod's node", c.podNow("other").Spec.NodeName, "")
		h.Evidence.Undisturbed("guarded")
	})
}
