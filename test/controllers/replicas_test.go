package controllers

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func (c *cluster) replicaSet(app string, replicas int32, args ...string) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"}, ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selecting(app), Template: c.template(app, args...)},
	}
}

func namesOf(pods []v1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func TestReplicaSetsAndReplicationControllersAdoptReleaseAndChooseVictims(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		rc := &v1.ReplicationController{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ReplicationController"}, ObjectMeta: metav1.ObjectMeta{Name: "rc"},
			Spec: v1.ReplicationControllerSpec{Replicas: new(int32(3)), Template: new(c.template("rc"))},
		}
		for app, manifest := range map[string]string{"rs": host.JSON(h, c.replicaSet("rs", 3)), "rc": host.JSON(h, rc)} {
			template, stray := c.template(app), app+"-stray"
			template.Name = stray
			_, err := c.pods.Create(t.Context(), &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
			h.Must(err)
			c.pods.Await(stray, host.IsReady)
			c.KubectlWith(manifest, "apply", "-f", "-")
			host.Equal(h, "the stray pod is adopted", slices.Contains(namesOf(c.awaitReady(app, 3)), stray), true)
			c.AwaitKubectl("get "+app+" "+app+" -o jsonpath={.status.availableReplicas}", "3")

			c.Kubectl("label", "pod", stray, "app=free", "--overwrite")
			pods := c.awaitReady(app, 3)
			c.pods.Await(stray, func(pod *v1.Pod) bool { return len(pod.OwnerReferences) == 0 && pod.DeletionTimestamp == nil })

			c.Kubectl("annotate", "pod", pods[1].Name, v1.PodDeletionCost+"=100")
			c.Kubectl("scale", app, app, "--replicas=1")
			host.Equal(h, "the survivor", c.awaitReady(app, 1)[0].Name, pods[1].Name)
			c.AwaitKubectl("describe "+app+" "+app, "SuccessfulCreate", "SuccessfulDelete")
		}
	})
}

func TestATerminatingPodIsReplacedAtOnceAndOnlyOnce(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h, set := c.h, c.replicaSet("app", 2, "run", "--stubborn")
		set.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
		apply(c, set)
		old := c.awaitReady("app", 2)[0].Name
		c.Kubectl("delete", "pod", old, "--wait=false")
		const counts = "get rs app -o jsonpath={.status.readyReplicas}+{.status.terminatingReplicas}"
		c.AwaitKubectl(counts, "2+1")
		before := namesOf(c.podsOf("app"))

		// The new controller first sees the pod when it is already terminating, and then sees it deleted again.
		c.Restart(func() {})
		c.Kubectl("delete", "pod", old, "--wait=false", "--grace-period=3000")
		c.Kubectl("scale", "rs", "app", "--replicas=3")
		c.AwaitKubectl(counts, "3+1")
		after := namesOf(c.podsOf("app"))
		host.Equal(h, fmt.Sprint("new pods, from ", before, " to ", after), len(slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })), 1)
		h.Evidence.Exit(old, 0)
		c.awaitReady("app", 3)
	})
}

func TestPodsThatCannotBeMadeOrRunAreNotMadeInAFlood(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		// The API takes this in a template, and refuses it in a pod.
		refused := c.replicaSet("refused", 400)
		refused.Spec.Template.Finalizers = []string{"not a name"}
		apply(c, refused)
		c.AwaitKubectl("describe rs refused", "ReplicaFailure", "FailedCreate")

		rejected := c.replicaSet("rejected", 1)
		rejected.Spec.Template.Spec.NodeName = "a"
		rejected.Spec.Template.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1000")}
		apply(c, rejected)
		var pods []v1.Pod
		h.Eventually(func() error {
			pods = c.podsOf("rejected")
			if len(pods) < 4 {
				return fmt.Errorf("there are %d pods", len(pods))
			}
			return nil
		})
		slices.SortFunc(pods, func(a, b v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		if waited := pods[3].CreationTimestamp.Sub(pods[0].CreationTimestamp.Time); waited.Seconds() < 6 {
			t.Errorf("four pods were made within %s", waited)
		}

		events, err := c.Client.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
		h.Must(err)
		var attempts int32
		for _, event := range events.Items {
			attempts += event.Count
		}
		if attempts >= 25 {
			t.Errorf("%d creates were refused", attempts)
		}
		c.Kubectl("patch", "rs", "refused", "-p", `{"spec":{"replicas":1,"template":{"metadata":{"finalizers":null}}}}`)
		c.awaitReady("refused", 1)
		c.AwaitKubectl("get rs refused -o jsonpath=[{.status.conditions}]", "[]")
	})
}
