package controllers

import "testing"

func TestSchedulerSmoke(t *testing.T) {
	onCluster(t, func(c *cluster) {
		apply(c, c.replicaSet("web", 4))
		c.awaitReady("web", 4)
		t.Log(c.Kubectl("get", "pods,events", "-o", "wide"))
	})
}
