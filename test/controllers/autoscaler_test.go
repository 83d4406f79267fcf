package controllers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/test/framework/host"
)

func TestLoadScalesADeploymentUpAndDown(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		web := c.rolling("web", 0, 1, 0)
		web.Spec.Replicas = nil
		// The limit spares the machine.
		web.Spec.Template.Spec.Containers[0].Resources = v1.ResourceRequirements{
			Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("20m")},
			Limits:   v1.ResourceList{v1.ResourceCPU: resource.MustParse("200m")},
		}
		apply(c, web)
		c.Kubectl("autoscale", "deployment/web", "--max=3", "--cpu=50%")
		c.Kubectl("patch", "hpa/web", "-p", `{"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 2}}}}`)
		first := c.awaitReady("web", 1)[0].Name
		h.Evidence.Ask(first, "allocate", "40")
		h.Evidence.Ask(first, "burn", "on")
		pods := c.awaitReady("web", 3)
		c.AwaitKubectl("describe hpa/web", "TooManyReplicas", "scaled from 1 to 3, as the pods' cpu is above its target")

		var cpu, memory int
		top := c.Kubectl("top", "pod", first, "--no-headers")
		if _, err := fmt.Sscanf(top, first+" %dm %dMi", &cpu, &memory); err != nil || cpu < 20 || cpu > 300 || memory < 40 || memory > 80 {
			t.Errorf("a pod that has 40 MiB and is held to 200m shows as %q (%v)", top, err)
		}
		c.AwaitKubectl("top pods --containers -l app=web", pods[0].Name, pods[1].Name, pods[2].Name, " main ")
		h.Lacks(c.Kubectl("top", "pods", "-l", "app=other"), first)
		h.Contains(c.Kubectl("get", "podmetrics"), "WINDOW", first)
		nodes := c.Kubectl("top", "nodes", "--no-headers")
		host.Equal(h, "the nodes with both figures in "+nodes, strings.Count(nodes, "%"), 4)

		// Neither an apply without replicas nor a write in v1 undoes anything.
		web.Labels = map[string]string{"edited": "yes"}
		apply(c, web)
		c.Kubectl("label", "hpa.v1.autoscaling/web", "edited=yes")
		host.Equal(h, "the replicas", c.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec.replicas}"), "3")
		host.Equal(h, "the window", c.Kubectl("get", "hpa/web", "-o", "jsonpath={.spec.behavior.scaleDown.stabilizationWindowSeconds}"), "2")

		h.Evidence.Ask(first, "burn", "")
		c.awaitReady("web", 1)

		c.Kubectl("patch", "hpa/web", "-p", `{"spec": {"metrics": [{"type": "External", "external": {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "5"}}}]}}`)
		c.AwaitKubectl("describe hpa/web", "FailedGetExternalMetric", "Berth has no metrics of the type External")

		c.b.Agent.Stop(syscall.SIGTERM)
		h.Contains(c.Kubectl("top", "nodes"), "Warning: node b has no metrics", "<unknown>", "%")
	}, "--horizontal-pod-autoscaler-sync-period=1s")
}
