package controllers

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func (c *cluster) landsOn(name, node string) {
	c.h.T.Helper()
	host.Equal(c.h, "the node of "+name, c.pods.Await(name, func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }).Spec.NodeName, node)
}

func (c *cluster) waitsFor(name string, causes ...string) *v1.Pod {
	c.h.T.Helper()
	return c.pods.Await(name, func(pod *v1.Pod) bool {
		scheduled := podCondition(pod, v1.PodScheduled)
		return scheduled.Status == v1.ConditionFalse && scheduled.Reason == v1.PodReasonUnschedulable && host.Missing(scheduled.Message, causes...) == nil
	})
}

// addPaperNode makes a Node that has no agent. With no zone it lacks that label.
func (c *cluster) addPaperNode(name, zone string, ready v1.ConditionStatus) {
	c.h.T.Helper()
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}, Status: v1.NodeStatus{
		Capacity:   v1.ResourceList{"cpu": resource.MustParse("1"), "memory": resource.MustParse("1Gi"), "pods": resource.MustParse("6")},
		Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: ready}},
	}}
	if zone != "" {
		node.Labels["zone"] = zone
	}
	_, err := c.Client.CoreV1().Nodes().Create(c.h.T.Context(), node, metav1.CreateOptions{})
	c.h.Must(err)
}

// onPaper runs a test on a control plane alone, which finds no node silent.
func onPaper(t *testing.T, test func(*cluster), flags ...string) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h, ControlPlane: h.StartControlPlane(append([]string{"--node-monitor-grace-period=1h"}, flags...)...)}
		c.pods = h.PodsOf(c.Client)
		test(c)
	})
}

func TestTheSchedulerPrefersImagesSpreadsReplicasAndHandsOnAHostPort(t *testing.T) {
	onCluster(t, func(c *cluster) {
		images := func(node string) {
			c.AwaitKubectl("get node "+node+" -o jsonpath={.status.images[*].names}", c.h.Registry.Workload(), "/workload@sha256:")
		}
		c.submit("first", "nodeSelector: {kubernetes.io/hostname: b}")
		c.landsOn("first", "b")
		images("b")
		c.submit("second", "")
		c.landsOn("second", "b")

		apply(c, c.replicaSet("web", 4))
		onA := slices.DeleteFunc(c.awaitReady("web", 4), func(pod v1.Pod) bool { return pod.Spec.NodeName != "a" })
		host.Equal(c.h, "replicas on a", len(onA), 2)
		images("a")

		withPort := func(name string, args ...string) {
			container := c.h.Container(name, args...)
			container.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
			c.submit(name, "{nodeSelector: {kubernetes.io/hostname: a}, terminationGracePeriodSeconds: 600}", container)
		}
		withPort("holder", "run", "--stubborn")
		c.h.Evidence.Await("holder start")
		withPort("older")
		withPort("newer")
		const why = "0/2 nodes fit: host port 8080/TCP in use (1), node selector or node affinity not met (1)"
		waiting := c.waitsFor("older", why)
		c.AwaitKubectl("describe pod older", "FailedScheduling", "default-scheduler", why)

		c.Kubectl("delete", "pod", "holder", "--wait=false")
		c.h.Evidence.Await("holder SIGTERM")
		// Its answer shows that the scheduler has seen the deletion.
		withPort("newest")
		c.waitsFor("newest", why)
		host.Equal(c.h, "the version of a pod that waits", c.podNow("older").ResourceVersion, waiting.ResourceVersion)
		c.h.Evidence.Exit("holder", 0)
		c.pods.Await("older", host.IsReady)
		c.waitsFor("newer", why)
		c.AwaitKubectl("describe pod older", "assigned to node a")
	})
}

func TestAPodSaysWhyItWaitsAndIsPlacedByTheChangeThatLetsItFit(t *testing.T) {
	onPaper(t, func(c *cluster) {
		cpu := func(amount string) v1.Container {
			return v1.Container{Name: "main", Image: "none", Resources: v1.ResourceRequirements{Requests: v1.ResourceList{"cpu": resource.MustParse(amount)}}}
		}
		remove := func(names ...string) { c.Kubectl(append([]string{"delete", "pod", "--force"}, names...)...) }
		c.submit("foreign", "schedulerName: other")
		c.submit("gated", "schedulingGates: [{name: hold}]")
		c.submit("big", "", cpu("700m"))
		c.waitsFor("big", "the cluster has no nodes")
		c.addPaperNode("n1", "east", v1.ConditionFalse)
		c.waitsFor("big", "not ready (1)")
		c.Kubectl("patch", "node", "n1", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
		c.landsOn("big", "n1")

		c.submit("low", "", cpu("600m"))
		c.submit("high", "priority: 10", cpu("600m"))
		c.waitsFor("high", "insufficient cpu (1)")
		remove("big")
		c.landsOn("high", "n1")
		c.waitsFor("low", "insufficient cpu (1)")
		c.addPaperNode("n2", "west", v1.ConditionTrue)
		c.landsOn("low", "n2")

		c.Kubectl("taint", "node", "n1", "gpu:NoSchedule")
		c.Kubectl("cordon", "n2")
		c.AwaitKubectl("get node n2 -o jsonpath={.spec.taints}", v1.TaintNodeUnschedulable)
		c.submit("plain", "")
		c.submit("tolerant", "tolerations: [{key: gpu, operator: Exists}]")
		c.landsOn("tolerant", "n1")
		c.waitsFor("plain", "0/2 nodes fit: cordoned (1), untolerated taint gpu (1)")
		c.Kubectl("uncordon", "n2")
		c.landsOn("plain", "n2")
		c.Kubectl("taint", "node", "n1", "gpu-")

		const term = "affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: %s}}}]}}"
		c.submit("client", fmt.Sprintf(term, "podAffinity", "db"))
		c.waitsFor("client", "pod affinity not met (2)")
		c.submit("db-1", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [west]}]}]}}}")
		c.landsOn("client", "n2")
		c.submit("db-2", fmt.Sprintf(term, "podAntiAffinity", "db"))
		c.landsOn("db-2", "n1")
		c.submit("db-3", "")
		c.landsOn("db-3", "n2")
		remove("db-1", "db-2", "db-3", "client")

		for _, name := range []string{"even-1", "even-2", "even-3"} {
			c.submit(name, "topologySpreadConstraints: [{maxSkew: 1, minDomains: 3, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: even}}}]")
		}
		c.waitsFor("even-3", "topology spread too uneven over zone (2)")
		c.addPaperNode("n3", "", v1.ConditionTrue)
		c.waitsFor("even-3", "topology spread lacks the label zone (1)")
		c.Kubectl("label", "node", "n3", "zone=north")
		c.landsOn("even-3", "n3")

		for i := range 6 {
			c.submit(fmt.Sprint("filler-", i), "nodeSelector: {zone: north}")
		}
		c.waitsFor("filler-5", "pod limit reached (1)")

		host.Equal(c.h, "the node of a gated pod", c.podNow("gated").Spec.NodeName, "")
		c.Kubectl("patch", "pod", "gated", "--type=merge", "-p", `{"spec":{"schedulingGates":null,"nodeSelector":{"zone":"east"}}}`)
		c.landsOn("gated", "n1")
		host.Equal(c.h, "conditions of another scheduler's pod", len(c.podNow("foreign").Status.Conditions), 0)
	})
}
