package cluster

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"berth/test/framework/host"
)

func TestMirrorPods(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		const name = "web-" + host.NodeName
		h.Write(host.ManifestDir+"/config.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}\n---\n"+
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}\n")
		static := configured(h, "web")
		h.Apply(static)
		c := start(h)
		mirror := c.pods.Await(name, host.IsReady)
		host.Equal(h, "the address", mirror.Status.PodIP, h.AwaitReady("web").Status.PodIP)
		h.Lacks(host.JSON(h, mirror), "hunter2", "secretKeyRef")
		h.Contains(c.Kubectl("exec", name, "--", "/workload", "task", "--say=inside"), "inside")
		c.AwaitKubectl("describe pod "+name, "Started")

		for _, how := range []string{"--grace-period=3600", "--force"} {
			c.Kubectl("delete", "pod", name, how)
			mirror = c.pods.Await(name, func(pod *v1.Pod) bool { return pod.UID != mirror.UID && host.IsReady(pod) })
		}
		// A deleted Node takes its mirror pods along, and both come back once.
		versions, err := c.pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: mirror.ResourceVersion})
		h.Must(err)
		c.Kubectl("delete", "node", host.NodeName, "--wait=false")
		owner := mirror.OwnerReferences[0].UID
		mirror = c.pods.Await(name, func(pod *v1.Pod) bool { return pod.OwnerReferences[0].UID != owner && host.IsReady(pod) })
		for event := range versions.ResultChan() {
			if event.Type == watch.Added {
				host.Equal(h, "the first mirror after that", event.Object.(*v1.Pod).UID, mirror.UID)
				break
			}
		}
		static.Labels = map[string]string{"tier": "front"}
		h.Apply(static)
		mirror = c.pods.Await(name, func(pod *v1.Pod) bool { return pod.Labels["tier"] == "front" && host.IsReady(pod) })
		c.agent.Crash(func() {})
		c.settle()
		host.Equal(h, "the mirror after a restart of the agent", c.pods.Await(name, host.IsReady).UID, mirror.UID)
		h.Evidence.Undisturbed("web")

		static.Spec.Containers[0].Args = []string{"run", "--code=2"}
		h.Apply(static)
		c.pods.Await(name, func(pod *v1.Pod) bool { return len(pod.Spec.Containers[0].Args) == 2 && host.IsReady(pod) })
		h.Delete("web")
		c.pods.AwaitGone(name)

		h.Apply(h.Pod("orphan"))
		c.pods.Await("orphan-"+host.NodeName, host.IsReady)
		c.agent.Crash(func() { h.Delete("orphan") })
		c.pods.AwaitGone("orphan-" + host.NodeName)
		h.AwaitClean()
	})
}
