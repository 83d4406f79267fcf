package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	coldStart   = "Cold start, to a Ready node"
	createPod   = "Create a pod, to Ready"
	deletePod   = "Delete a pod, to gone"
	rollFive    = "Roll 5 replicas"
	replacePort = "Replace 1 replica with a host port"
	thirtyPods  = "30 replicas, to Ready"
)

// How many samples a round takes.
const singlePods, rollouts, bursts = 10, 3, 2

const versionLabel = "version"

// pacer leaves a pause between two measurements, by the end of which the shell has its trap in place.
// The lengths spread evenly over a second, so that no phase of the kubelet's one-second relist is favoured.
type pacer struct{ phase *float64 }

func newPacer() pacer { return pacer{new(rand.Float64())} }

func (p pacer) pause() {
	*p.phase = math.Mod(*p.phase+math.Phi, 1)
	time.Sleep(200*time.Millisecond + time.Duration(*p.phase*float64(time.Second)))
}

// template gets a token on both systems, as users' pods do.
func (c *cluster) template() v1.PodTemplateSpec {
	return v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "bench", versionLabel: "0"}},
		Spec:       v1.PodSpec{Containers: []v1.Container{{Name: "app", Image: c.image}}},
	}
}

func (c *cluster) createPod(name string) func() error {
	return func() error {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: c.template().Spec}
		_, err := c.client.CoreV1().Pods(metav1.NamespaceDefault).Create(c.T.Context(), pod, metav1.CreateOptions{})
		return err
	}
}

func (c *cluster) deletePod(name string) func() error {
	return func() error {
		return c.client.CoreV1().Pods(metav1.NamespaceDefault).Delete(c.T.Context(), name, metav1.DeleteOptions{})
	}
}

func (c *cluster) deploy(replicas int32, change func(*appsv1.DeploymentSpec)) func() error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "bench"}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "bench"}}, Template: c.template(),
	}}
	if change != nil {
		change(&deployment.Spec)
	}
	return func() error {
		_, err := c.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(c.T.Context(), deployment, metav1.CreateOptions{})
		return err
	}
}

func (c *cluster) patch(spec string) func() error {
	return func() error {
		_, err := c.client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(c.T.Context(), "bench", types.MergePatchType, []byte(`{"spec": `+spec+`}`), metav1.PatchOptions{})
		return err
	}
}

func (c *cluster) undeploy() error {
	return c.client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(c.T.Context(), "bench", metav1.DeleteOptions{})
}

// warmUp takes one pod through its life, which makes what a node makes only once.
func (c *cluster) warmUp() (*podWatch, pacer) {
	pods, pace := watchPods(c.Host, c.client), newPacer()
	pods.timeTo(1, "", c.createPod("first"))
	pace.pause()
	pods.timeTo(0, "", c.deletePod("first"))
	return pods, pace
}

func (c *cluster) measureLatencies(record recorder) {
	record(coldStart, c.coldStart)
	pods, pace := c.warmUp()
	timed := func(ready int, version string, change func() error) float64 {
		pace.pause()
		return pods.timeTo(ready, version, change)
	}
	for i := range singlePods {
		name := fmt.Sprint("pod-", i)
		record(createPod, timed(1, "", c.createPod(name)))
		record(deletePod, timed(0, "", c.deletePod(name)))
	}
	roll := func(metric string, replicas int, change func(*appsv1.DeploymentSpec)) {
		timed(replicas, "0", c.deploy(int32(replicas), change))
		for version := 1; version <= rollouts; version++ {
			record(metric, timed(replicas, fmt.Sprint(version), c.patch(fmt.Sprintf(`{"template": {"metadata": {"labels": {%q: "%d"}}}}`, versionLabel, version))))
		}
		timed(0, "", c.undeploy)
	}
	roll(rollFive, 5, func(spec *appsv1.DeploymentSpec) {
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(1)), MaxUnavailable: new(intstr.FromInt(0))}
	})
	roll(replacePort, 1, func(spec *appsv1.DeploymentSpec) {
		spec.Strategy.Type, spec.Template.Spec.Containers[0].Ports = appsv1.RecreateDeploymentStrategyType, []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	})
	for range bursts {
		record(thirtyPods, timed(30, "0", c.deploy(30, nil)))
		timed(0, "", c.undeploy)
	}
}
