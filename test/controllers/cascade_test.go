package controllers

import (
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// awaitOutput repeats a kubectl command until it prints exactly that.
func (c *cluster) awaitOutput(want string, args ...string) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		got, err := c.TryKubectl("", args...)
		got = regexp.MustCompile(`Warning: v1 Endpoints is deprecated.*\n?`).ReplaceAllString(got, "")
		if err != nil || strings.TrimSpace(got) != want {
			return fmt.Errorf("kubectl %v printed %q (%v), want %q", args, got, err, want)
		}
		return nil
	})
}

// awaitNone waits until kubectl get finds nothing.
func (c *cluster) awaitNone(args ...string) {
	c.h.T.Helper()
	c.awaitOutput("", append([]string{"get", "--ignore-not-found", "-o", "name"}, args...)...)
}

// dependent creates a ConfigMap, and returns a blocking reference to it.
func (c *cluster) dependent(name string, owners ...metav1.OwnerReference) metav1.OwnerReference {
	c.h.T.Helper()
	object := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}}
	created, err := c.Client.CoreV1().ConfigMaps("default").Create(c.h.T.Context(), object, metav1.CreateOptions{})
	c.h.Must(err)
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: created.UID, BlockOwnerDeletion: new(true)}
}

func TestDeletionCascadesInEachMode(t *testing.T) {
	onCluster(t, func(c *cluster) {
		apply(c, c.rolling("background", 2, 1, 0))
		apply(c, c.rolling("foreground", 1, 1, 0, "run", "--stubborn"))
		apply(c, c.replicaSet("orphan", 1))
		c.a.Apply(c.h.Pod("static"))
		c.Kubectl("create", "namespace", "doomed")
		deployment, set, job := c.rolling("web", 1, 1, 0), c.daemonSet("daemon"), c.job("job")
		deployment.Namespace, set.Namespace, job.Namespace = "doomed", "doomed", "doomed"
		apply(c, deployment)
		apply(c, set)
		apply(c, job)
		c.Kubectl("-n", "doomed", "expose", "deployment/web", "--port=80")

		followReferences(c)

		c.awaitReady("background", 2)
		c.Kubectl("delete", "deployment/background")
		c.awaitNone("rs,pods", "-l", "app=background")

		slow := c.awaitReady("foreground", 1)[0].Name
		c.h.Evidence.Await(slow + " start")
		c.Kubectl("delete", "deployment/foreground", "--cascade=foreground", "--wait=false")
		c.h.Evidence.Await(slow + " SIGTERM")
		c.awaitOutput("foregroundDeletion", "get", "deployment/foreground", "-o", "jsonpath={.metadata.finalizers[*]}")
		c.awaitOutput("foregroundDeletion", "get", "rs", "-l", "app=foreground", "-o", "jsonpath={.items[*].metadata.finalizers[*]}")
		c.h.Evidence.Exit(slow, 0)
		c.awaitNone("deployment/foreground")
		host.Equal(c.h, "what outlived the owner", c.Kubectl("get", "rs,pods", "-l", "app=foreground", "-o", "name"), "")

		orphan := c.awaitReady("orphan", 1)[0]
		c.Kubectl("delete", "rs/orphan", "--cascade=orphan")
		host.Equal(c.h, "the orphan's owners", len(c.podsOf("orphan")[0].OwnerReferences), 0)

		c.awaitOutput("True True True True", "-n", "doomed", "get", "pods", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`)
		c.Kubectl("delete", "namespace/doomed")
		c.awaitNone("-n", "doomed", "all,endpoints,endpointslices")
		host.Equal(c.h, "the orphan", c.awaitReady("orphan", 1)[0].UID, orphan.UID)

		c.pods.Await("static-a", host.IsReady)
		c.Kubectl("-n", "kube-node-lease", "get", "lease/a")
		c.a.Agent.Stop(syscall.SIGTERM)
		c.Kubectl("delete", "node/a")
		c.awaitNone("-n", "kube-node-lease", "lease/a")
		c.pods.AwaitGone("static-a")
	})
}

func followReferences(c *cluster) {
	first, second := c.dependent("first"), c.dependent("second")
	c.dependent("shared", first, second)
	c.dependent("foreign", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Widget", Name: "absent", UID: "1"})
	c.dependent("dangling", metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "first", UID: "an-earlier-one"})
	c.awaitNone("configmap/dangling")
	c.Kubectl("delete", "configmap/first", "--cascade=foreground")
	c.awaitOutput("second", "get", "configmap/shared", "-o", "jsonpath={.metadata.ownerReferences[*].name}")
	c.Kubectl("delete", "configmap/second")
	c.awaitNone("configmap/shared")

	c.dependent("held", c.dependent("impatient"))
	c.Kubectl("patch", "configmap/held", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	c.Kubectl("delete", "configmap/impatient", "--cascade=foreground", "--wait=false")
	c.Kubectl("delete", "configmap/impatient", "--cascade=background")
	c.Kubectl("patch", "configmap/held", "-p", `{"metadata":{"finalizers":null}}`)

	egg := c.dependent("egg", c.dependent("hen"))
	c.Kubectl("patch", "configmap/hen", "-p", `{"metadata":{"ownerReferences":[`+host.JSON(c.h, egg)+`]}}`)
	c.Kubectl("delete", "configmap/hen", "--cascade=foreground")
	c.awaitNone("configmap/egg")

	c.Kubectl("create", "namespace", "parent")
	parent, err := c.Client.CoreV1().Namespaces().Get(c.h.T.Context(), "parent", metav1.GetOptions{})
	c.h.Must(err)
	c.dependent("spared", metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: "parent", UID: parent.UID})
	c.Kubectl("delete", "namespace/parent", "--cascade=orphan")
	c.awaitOutput("foreign kube-root-ca.crt spared", "get", "configmaps", "-o", "jsonpath={.items[*].metadata.name}")
	c.awaitOutput("absent", "get", "configmaps", "-o", "jsonpath={.items[*].metadata.ownerReferences[*].name}")
}
