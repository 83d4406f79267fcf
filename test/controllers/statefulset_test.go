package controllers

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func (c *cluster) statefulSet(app string, replicas int32, args ...string) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.StatefulSetSpec{Replicas: &replicas, ServiceName: app, Selector: selecting(app), Template: c.template(app, args...)},
	}
}

// withClaim mounts a claim of the default class at /data.
func withClaim(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	container := &set.Spec.Template.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: "data", MountPath: "/data"})
	set.Spec.VolumeClaimTemplates = []v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{
		AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
		Resources:   v1.VolumeResourceRequirements{Requests: v1.ResourceList{v1.ResourceStorage: resource.MustParse("16Mi")}},
	}}}
	return set
}

// livesOf lists the starts and ends of an app's processes, as they have reported them.
func (c *cluster) livesOf(app string) (lives []string) {
	for _, event := range c.h.Evidence.All() {
		if strings.HasPrefix(event.Name, app+"-") && (event.What == "start" || event.What == "gone") {
			lives = append(lives, event.Name+" "+event.What)
		}
	}
	return lives
}

func (c *cluster) awaitLives(app string, from int, want string) (next int) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		if lives := c.livesOf(app); strings.Join(lives[from:], ", ") != want {
			return fmt.Errorf("the processes have reported %v, want %s", lives[from:], want)
		}
		return nil
	})
	return from + strings.Count(want, ",") + 1
}

func (c *cluster) awaitAnswer(pod, route, question, want string) {
	c.h.T.Helper()
	c.h.Eventually(func() error {
		answer, err := c.h.Evidence.Try(pod, route, question)
		if err == nil && answer != want {
			err = fmt.Errorf("%s answers %s %s with %q, want %q", pod, route, question, answer, want)
		}
		return err
	})
}

func TestAStatefulSetKeepsNamesAndDataThroughItsRollouts(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, set := c.h, withClaim(c.statefulSet("db", 2))
		set.Annotations = map[string]string{"kubernetes.io/change-cause": "first"}
		c.KubectlWith("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, clusterIP: None}}", "apply", "-f", "-")
		apply(c, set)
		roll := func(command ...string) {
			t.Helper()
			c.Kubectl(append(command, "statefulset/db")...)
			c.Kubectl("rollout", "status", "statefulset/db")
		}
		expectIdentities := func() {
			t.Helper()
			for _, pod := range c.awaitReady("db", 2) {
				c.awaitAnswer("db-0", "resolve", "A "+pod.Name+".db", pod.Status.PodIP)
				c.awaitAnswer("db-1", "resolve", "A "+pod.Name+".db.default.svc.cluster.local", pod.Status.PodIP)
				host.Equal(h, "the host name", h.Evidence.Ask(pod.Name, "hostname", ""), pod.Name)
				host.Equal(h, "the data", h.Evidence.Ask(pod.Name, "read", "/data/owner"), pod.Name)
			}
		}
		seen := c.awaitLives("db", 0, "db-0 start, db-1 start")
		for _, pod := range c.awaitReady("db", 2) {
			h.Evidence.Ask(pod.Name, "write", "/data/owner="+pod.Name)
		}
		expectIdentities()

		c.Kubectl("patch", "statefulset/db", "-p", `{"metadata":{"annotations":{"kubernetes.io/change-cause":"second"}},"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}`)
		roll("set", "env", "-e", "VERSION=2")
		// The pod below the partition comes back as it was.
		c.Kubectl("delete", "pod", "db-0")
		seen = c.awaitLives("db", seen, "db-1 gone, db-1 start, db-0 gone, db-0 start")
		host.Equal(h, "the versions", c.versionOf(*c.podNow("db-0"))+"|"+c.versionOf(*c.podNow("db-1")), "|2")
		roll("patch", "-p", `{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}`)
		seen = c.awaitLives("db", seen, "db-0 gone, db-0 start")
		h.Contains(strings.Join(strings.Fields(c.Kubectl("rollout", "history", "statefulset/db")), " "), "1 first 2 second")
		h.Contains(c.Kubectl("rollout", "undo", "statefulset/db", "--to-revision=2"), "current template already matches")

		// Nobody deletes the pod on which the rollout is stuck.
		c.Kubectl("set", "image", "statefulset/db", "main="+h.Registry.Address+"/absent:1")
		c.AwaitKubectl("get pod db-1 -o jsonpath={.status.containerStatuses[*].state.waiting.reason}", "ImagePull")
		roll("rollout", "undo")
		seen = c.awaitLives("db", seen, "db-1 gone, db-1 start")
		roll("rollout", "restart")
		seen = c.awaitLives("db", seen, "db-1 gone, db-1 start, db-0 gone, db-0 start")
		expectIdentities()

		// A new set takes the pods and the claims over as they are.
		stored, err := c.Client.AppsV1().StatefulSets("default").Get(t.Context(), "db", metav1.GetOptions{})
		h.Must(err)
		set.Spec.Template = stored.Spec.Template
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete", WhenScaled: "Retain"}
		c.Kubectl("delete", "statefulset/db", "--cascade=orphan")
		apply(c, set)
		roll("scale", "--replicas=1")
		seen = c.awaitLives("db", seen, "db-1 gone")
		roll("scale", "--replicas=2")
		expectIdentities()
		c.Kubectl("patch", "statefulset/db", "-p", `{"spec":{"replicas":1,"persistentVolumeClaimRetentionPolicy":{"whenScaled":"Delete"}}}`)
		c.awaitOutput("persistentvolumeclaim/data-db-0", "get", "pvc", "-o", "name")
		c.awaitLives("db", seen, "db-1 start, db-1 gone")
		c.Kubectl("delete", "statefulset/db")
		c.awaitOutput("", "get", "pvc,pods,controllerrevisions", "-o", "name")
		h.Lacks(c.Output(), "WARN", "ERROR")
	})
}
