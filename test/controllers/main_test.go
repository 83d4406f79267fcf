// Package controllers tests the scheduler and the controllers end to end, on a node with containerd and one with Docker.
package controllers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// cluster is a control plane with the nodes "a", on containerd, and "b", on Docker.
type cluster struct {
	*host.ControlPlane
	h    *host.Host
	pods host.APIPods
	a, b *host.Node
}

// onCluster runs a test once both nodes are ready. The flags are the control plane's.
func onCluster(t *testing.T, test func(*cluster), flags ...string) {
	onClusterWith(t, nil, test, flags...)
}

// onClusterWith is onCluster with flags for the agents too.
func onClusterWith(t *testing.T, agentFlags []string, test func(*cluster), flags ...string) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h, a: h.AddNode("a", host.Containerd), b: h.AddNode("b", host.Docker)}
		c.ControlPlane = h.StartControlPlane(flags...)
		c.pods = h.PodsOf(c.Client)
		for _, node := range []*host.Node{c.a, c.b} {
			node.Join(c.ControlPlane, agentFlags...)
		}
		h.Eventually(func() error {
			nodes, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
			if err == nil && (len(nodes.Items) != 2 || slices.ContainsFunc(nodes.Items, notReady)) {
				err = fmt.Errorf("the nodes are not ready: %s", host.JSON(h, nodes))
			}
			return err
		})
		defer func() {
			if t.Failed() {
				output, _ := c.TryKubectl("", "get", "all,nodes,events", "-o", "wide")
				t.Log(output)
			}
		}()
		test(c)
	})
}

func notReady(node v1.Node) bool {
	return len(node.Spec.Taints) > 0 ||
		!slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue })
}

// template is for pods with the label app=APP, each of whose workloads gives evidence under its pod's name.
func (c *cluster) template(app string, args ...string) v1.PodTemplateSpec {
	container := c.h.Container("main", args...)
	container.Env = []v1.EnvVar{{Name: "WORKLOAD", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.name"}}}}
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}}, Spec: c.h.Pod(app, container).Spec}
}

func selecting(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

// apply needs an object that has its kind.
func apply[T any](c *cluster, object T) {
	c.h.T.Helper()
	c.KubectlWith(host.JSON(c.h, object), "apply", "-f", "-")
}

// podsOf lists the pods with the label app=APP.
func (c *cluster) podsOf(app string) []v1.Pod {
	c.h.T.Helper()
	pods, err := c.pods.List(c.h.T.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	c.h.Must(err)
	return pods.Items
}

// awaitReady waits until the app has that many pods, all ready and none terminating, and returns them.
func (c *cluster) awaitReady(app string, count int) (pods []v1.Pod) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		pods = c.podsOf(app)
		if len(pods) != count || slices.ContainsFunc(pods, func(pod v1.Pod) bool { return !host.IsReady(&pod) || pod.DeletionTimestamp != nil }) {
			return fmt.Errorf("%s has %d pods, and should have %d that are all ready", app, len(pods), count)
		}
		return nil
	})
	return pods
}

// submit creates a pod with the label app=APP, where APP is its name up to a dash. Its spec gets the fields of the YAML.
func (c *cluster) submit(name, spec string, containers ...v1.Container) {
	c.h.T.Helper()
	pod := c.h.Pod(name, containers...)
	app, _, _ := strings.Cut(name, "-")
	pod.Labels = map[string]string{"app": app}
	c.h.Must(yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	_, err := c.pods.Create(c.h.T.Context(), pod, metav1.CreateOptions{})
	c.h.Must(err)
}

func podCondition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

// podNow fails the test unless the pod exists.
func (c *cluster) podNow(name string) *v1.Pod {
	c.h.T.Helper()
	pod, err := c.pods.Get(c.h.T.Context(), name, metav1.GetOptions{})
	c.h.Must(err)
	return pod
}
