package controllers

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/host"
)

func (c *cluster) replicaSet(app string, replicas int32, args ...string) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selecting(app), Template: c.template(app, args...)},
	}
}

func TestSmoke(t *testing.T) {
	onCluster(t, func(c *cluster) {
		for _, node := range []string{"a", "b"} {
			set := c.replicaSet(node, 2)
			set.Spec.Template.Spec.NodeName = node
			apply(c, set)
			pods := c.awaitReady(node, 2)
			host.Equal(c.h, "phase", pods[0].Status.Phase, v1.PodRunning)
			c.h.Evidence.Await(pods[0].Name + " start")
			c.Kubectl("exec", pods[0].Name, "--", "/workload", "task")
			c.AwaitKubectl("get rs "+node+" -o jsonpath={.status.availableReplicas}", "2")
		}
	})
}
