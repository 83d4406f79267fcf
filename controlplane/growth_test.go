package controlplane_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"berth/controlplane/controlplanetest"
)

func template(app string, spec v1.PodSpec) v1.PodTemplateSpec {
	spec.Containers = []v1.Container{{Name: "main", Image: "app"}}
	return v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}}, Spec: spec}
}

func (c *cluster) deploy(replicas int32, template v1.PodTemplateSpec) {
	c.t.Helper()
	spec := appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template}
	c.must(errorOf(c.client.AppsV1().Deployments("default").Create(c.ctx, &appsv1.Deployment{ObjectMeta: named("app"), Spec: spec}, metav1.CreateOptions{})))
}

func (c *cluster) awaitReplicaFailure(reason string) {
	c.t.Helper()
	c.eventually("the Deployment says why it waits", func() error {
		d, err := c.client.AppsV1().Deployments("default").Get(c.ctx, "app", metav1.GetOptions{})
		c.must(err)
		found := ""
		for _, condition := range d.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				found = condition.Reason
			}
		}
		return equal(found, reason)
	})
}

func (c *cluster) countPods() int {
	c.t.Helper()
	pods, err := c.client.CoreV1().Pods("default").List(c.ctx, metav1.ListOptions{})
	c.must(err)
	return len(pods.Items)
}

func TestNoPodIsMadeForANamedNodeThatWouldEvictIt(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	node := &v1.Node{ObjectMeta: named("a"), Spec: v1.NodeSpec{Taints: []v1.Taint{{Key: "away", Effect: v1.TaintEffectNoExecute}}}}
	c.must(errorOf(c.client.CoreV1().Nodes().Create(c.ctx, node, metav1.CreateOptions{})))
	c.deploy(2, template("app", v1.PodSpec{NodeName: "a"}))
	c.awaitReplicaFailure("NodeTainted")
	job := &batchv1.Job{ObjectMeta: named("job"), Spec: batchv1.JobSpec{Template: template("job", v1.PodSpec{NodeName: "a", RestartPolicy: v1.RestartPolicyNever})}}
	c.must(errorOf(c.client.BatchV1().Jobs("default").Create(c.ctx, job, metav1.CreateOptions{})))
	c.eventually("the Job says why it waits", func() error {
		events, err := c.client.CoreV1().Events("default").List(c.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=job,reason=NodeTainted"})
		c.must(err)
		return equal(len(events.Items) > 0, "true")
	})
	pods := c.client.CoreV1().Pods("default")
	c.must(errorOf(c.client.CoreV1().Nodes().Patch(c.ctx, "a", types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})))
	c.awaitReplicaFailure("")
	c.eventually("both have their pods", func() error {
		list, err := pods.List(c.ctx, metav1.ListOptions{})
		c.must(err)
		active := 0
		for _, pod := range list.Items {
			if pod.DeletionTimestamp == nil {
				active++
			}
		}
		return equal(active, "3")
	})
}

func TestAHugeDeploymentThatFitsNowhereMakesOnlySomePods(t *testing.T) {
	c := start(t, controlplanetest.Options{Controllers: true})
	// With 200 kB each, the limit in bytes comes long before that in pods.
	large := template("app", v1.PodSpec{})
	large.Annotations = map[string]string{"padding": strings.Repeat("x", 200_000)}
	c.deploy(100_000, large)
	c.awaitReplicaFailure("TooManyPendingPods")
	c.must(equal(c.countPods(), "41"))
}

func TestAWatchCacheDropsAHistoryThatIsOverItsBudget(t *testing.T) {
	c := start(t, controlplanetest.Options{})
	configMaps := c.client.CoreV1().ConfigMaps("default")
	first := c.createConfigMap("bystander").ResourceVersion
	watchFrom := func(version string) watch.Interface {
		stream, err := configMaps.Watch(c.ctx, metav1.ListOptions{FieldSelector: "metadata.name=bystander", ResourceVersion: version})
		c.must(err)
		t.Cleanup(stream.Stop)
		return stream
	}
	early := watchFrom(first)
	large := c.createConfigMap("large")
	for i := range 26 {
		large.Data = map[string]string{"data": fmt.Sprint(i, strings.Repeat("x", 1_000_000))}
		c.must(errorOf(configMaps.Update(c.ctx, &v1.ConfigMap{ObjectMeta: named("large"), Data: large.Data}, metav1.UpdateOptions{})))
		// No read fails, or misses a write, while the cache is replaced.
		list, err := configMaps.List(c.ctx, metav1.ListOptions{FieldSelector: "metadata.name=large"})
		c.must(err)
		c.must(equal(list.Items[0].Data["data"] == large.Data["data"], "true"))
	}
	c.eventually("the watch of the old cache ends", func() error {
		select {
		case _, open := <-early.ResultChan():
			return equal(open, "false")
		default:
			return equal("open", "ended")
		}
	})
	if event := <-watchFrom(first).ResultChan(); !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("a watch from within the dropped history got %v", event)
	}
	list, err := configMaps.List(c.ctx, metav1.ListOptions{})
	c.must(err)
	late := watchFrom(list.ResourceVersion)
	c.must(configMaps.Delete(c.ctx, "bystander", metav1.DeleteOptions{}))
	c.must(equal((<-late.ResultChan()).Type, "DELETED"))
}
