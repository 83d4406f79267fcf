package controllers

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

const endpointManifests = `---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {selector: {app: web}, clusterIP: None, publishNotReadyAddresses: true}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: outside}, subsets: [{addresses: [{ip: 192.0.2.1}], notReadyAddresses: [{ip: 192.0.2.2}], ports: [{port: 81}]}]}
`

// awaitSlices waits until a JSON path gives that for the endpoints of a Service's slices.
func (c *cluster) awaitSlices(service, path, want string) {
	c.h.T.Helper()
	c.awaitOutput(want, "get", "endpointslices", "-l", "kubernetes.io/service-name="+service, "-o", "jsonpath={range .items[*]}"+path+"{end}")
}

func TestEndpointsFollowReadinessAndDeletion(t *testing.T) {
	onCluster(t, func(c *cluster) {
		for _, node := range []string{"a", "b"} {
			template := c.template("web", "run", "--stubborn", "--port=8080")
			pod := &v1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			pod.Name, pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Subdomain = node, node, "host-"+node, "peers"
			pod.Spec.Containers[0].Ports = []v1.ContainerPort{{Name: "http", ContainerPort: 8080}}
			pod.Spec.Containers[0].ReadinessProbe = &v1.Probe{PeriodSeconds: 1, FailureThreshold: 1, ProbeHandler: v1.ProbeHandler{
				HTTPGet: &v1.HTTPGetAction{Path: "read?arg=/tmp/healthy", Port: intstr.FromString("http")},
			}}
			apply(c, pod)
		}
		c.KubectlWith(endpointManifests, "apply", "-f", "-")
		conditions := func(pod, want string) {
			t.Helper()
			c.awaitSlices("web", fmt.Sprintf(`{range .endpoints[?(@.targetRef.name=="%s")]}{.conditions.ready} {.conditions.serving} {.conditions.terminating}{end}`, pod), want)
		}
		legacy := func(want string) {
			t.Helper()
			c.awaitOutput(want, "get", "endpoints/web", "-o", "jsonpath={.subsets[*].addresses[*].targetRef.name}|{.subsets[*].notReadyAddresses[*].targetRef.name}")
		}
		c.h.Evidence.Ask("a", "healthy", "yes")
		conditions("a", "true true false")
		conditions("b", "false false false")
		legacy("a|b")
		a := c.pods.Await("a", host.IsReady)
		c.awaitSlices("web", `{.ports[*].port} {.metadata.ownerReferences[*].name} {range .endpoints[?(@.nodeName=="a")]}{.addresses[*]} {.targetRef.uid}{.hostname}{end}`,
			fmt.Sprint("8080 web ", a.Status.PodIP, " ", a.UID))
		c.awaitSlices("peers", `{range .endpoints[?(@.nodeName=="b")]}{.hostname} {.conditions.ready} {.conditions.serving}{end}`, "host-b true false")
		c.awaitSlices("outside", "{.ports[*].port} {.endpoints[*].addresses[*]} {.endpoints[*].conditions.ready}", "81 192.0.2.1 192.0.2.2 true false")

		c.h.Evidence.Ask("b", "healthy", "yes")
		legacy("a b|")
		c.Kubectl("delete", "pod/a", "--wait=false")
		c.awaitSlices("web", `{range .endpoints[?(@.nodeName=="a")]}{.conditions.ready} {.conditions.terminating}{end}`, "false true")
		legacy("b|")
		c.h.Evidence.Exit("a", 0)
		conditions("a", "")
		c.Kubectl("label", "pod/b", "app-")
		c.awaitSlices("web", "{.addressType}{.endpoints[*].addresses}", "IPv4")

		c.Kubectl("delete", "services", "--all")
		c.awaitOutput("", "get", "endpoints,endpointslices", "--field-selector=metadata.name!=kubernetes", "-o", "name")
	})
}
