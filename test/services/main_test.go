// Package services tests the cluster's network on three nodes: routes, Services, DNS and rollouts under load.
package services

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// cluster has a on containerd and b on Docker on one link, and c on containerd behind a router.
// The test's own host is that router, holds the control plane, and is a client from outside.
type cluster struct {
	*host.ControlPlane
	h       *host.Host
	pods    host.APIPods
	a, b, c *host.Node
	nodes   []*host.Node
}

// onCluster calls prepare, if it is not nil, before the nodes join.
func onCluster(t *testing.T, prepare, test func(*cluster), agentFlags ...string) {
	host.On(t, "", func(h *host.Host) {
		c := &cluster{h: h, a: h.AddNode("a", host.Containerd), b: h.AddNode("b", host.Docker), c: h.AddDistantNode("c", host.Containerd)}
		c.nodes, c.ControlPlane = []*host.Node{c.a, c.b, c.c}, h.StartControlPlane()
		c.pods = h.PodsOf(c.Client)
		if prepare != nil {
			prepare(c)
		}
		for _, node := range c.nodes {
			// The strict setting drops what comes by another way than its answer would take.
			node.Shell("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
			node.Join(c.ControlPlane, agentFlags...)
		}
		defer func() {
			if t.Failed() {
				output, _ := c.TryKubectl("", "get", "pods,services,endpointslices,nodes", "-o", "wide")
				rules, _ := c.a.Try("sh", "-c", "ip route; iptables -S; nft list table ip berth")
				t.Log(output, "\n", rules)
			}
		}()
		test(c)
	})
}

// server is a pod on a node that answers with its name on the TCP and UDP port 8080, and has the label app=APP.
func (c *cluster) server(name, app string, node *host.Node, args ...string) *v1.Pod {
	container := c.h.Container(name, append([]string{"run", "--port=8080"}, args...)...)
	container.Ports = []v1.ContainerPort{{Name: "http", ContainerPort: 8080}, {Name: "datagrams", ContainerPort: 8080, Protocol: v1.ProtocolUDP}}
	pod := c.h.Pod(name, container)
	pod.Labels, pod.Spec.NodeName = map[string]string{"app": app}, node.Name
	return pod
}

// run returns the pods' addresses by name, once they are ready.
func (c *cluster) run(pods ...*v1.Pod) map[string]string {
	c.h.T.Helper()
	for _, pod := range pods {
		_, err := c.pods.Create(c.h.T.Context(), pod, metav1.CreateOptions{})
		c.h.Must(err)
	}
	addresses := map[string]string{}
	for _, pod := range pods {
		addresses[pod.Name] = c.pods.Await(pod.Name, host.IsReady).Status.PodIP
		c.h.Evidence.Await(pod.Name + " start")
	}
	return addresses
}

// expose makes a Service for an app, with TCP on port 80 and UDP on port 81, by the pods' port names.
func (c *cluster) expose(name, app string, change func(*v1.ServiceSpec)) *v1.Service {
	c.h.T.Helper()
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ServiceSpec{Selector: map[string]string{"app": app}, Ports: []v1.ServicePort{
		{Name: "web", Port: 80, TargetPort: intstr.FromString("http")},
		{Name: "data", Port: 81, Protocol: v1.ProtocolUDP, TargetPort: intstr.FromString("datagrams")},
	}}}
	if change != nil {
		change(&service.Spec)
	}
	created, err := c.Client.CoreV1().Services("default").Create(c.h.T.Context(), service, metav1.CreateOptions{})
	c.h.Must(err)
	return created
}

// client fetches a URL from somewhere.
type client func(url string) (string, error)

func (c *cluster) from(pod string) client {
	return func(url string) (string, error) { return c.h.Evidence.Try(pod, "get", url) }
}

// awaitAnswers waits until 40 new connections all succeed and give just the wanted answers. It takes up to three of them.
func (c *cluster) awaitAnswers(from client, url string, want ...string) {
	c.h.T.Helper()
	c.h.Eventually(func() error { return answers(from, url, want...) })
}

func answers(from client, url string, want ...string) error {
	seen := map[string]bool{}
	for range 40 {
		answer, err := from(url)
		if err != nil {
			return fmt.Errorf("%s: %w", url, err)
		}
		seen[answer] = true
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		return fmt.Errorf("%s gives %q, want %q", url, got, want)
	}
	return nil
}

// awaitAnswer waits until a route of a workload gives an answer, or an error with that text.
func (c *cluster) awaitAnswer(pod, route, arg, want string) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		if got, err := c.h.Evidence.Try(pod, route, arg); err == nil && got != want || err != nil && !strings.HasSuffix(got, ": "+want) {
			return fmt.Errorf("%s %s in %s gives %q (%v), want %q", route, arg, pod, got, err, want)
		}
		return nil
	})
}

func (c *cluster) awaitError(from client, url, want string) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		answer, err := from(url)
		return host.Missing(fmt.Sprint(answer, err), want)
	})
}
