package cluster

import (
	"fmt"
	"os"
	"path"
	goruntime "runtime"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"berth/test/framework/host"
)

func condition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return v1.PodCondition{}
}

func (c *cluster) resize(pod, resources string) {
	c.h.T.Helper()
	c.Kubectl("patch", "pod", pod, "--subresource=resize", "-p", `{"spec":{"containers":[{"name":"`+pod+`","resources":`+resources+`}]}}`)
}

// awaitResized waits until the status shows the spec's resources.
func (c *cluster) awaitResized(name string) *v1.Pod {
	c.h.T.Helper()
	return c.pods.Await(name, func(pod *v1.Pod) bool {
		settled := condition(pod, v1.PodResizePending).Type == "" && condition(pod, v1.PodResizeInProgress).Type == ""
		return settled && host.IsReady(pod) && equality.Semantic.DeepEqual(pod.Status.ContainerStatuses[0].Resources, &pod.Spec.Containers[0].Resources)
	})
}

func TestAPodIsResizedInPlaceThroughAdmission(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h, fmt.Sprint("--system-reserved=cpu=", goruntime.NumCPU()-1))
		app, neighbour := h.Pod("app"), h.Pod("neighbour")
		app.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: host.Resources("cpu=125m memory=32Mi"), Limits: host.Resources("cpu=250m memory=64Mi")}
		neighbour.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: host.Resources("cpu=500m"), Limits: host.Resources("memory=64Mi")}
		neighbour.Spec.Containers[0].ResizePolicy = []v1.ContainerResizePolicy{{ResourceName: v1.ResourceMemory, RestartPolicy: v1.RestartContainer}}
		c.pods.Run(app, neighbour)
		group := h.CgroupOf(c.awaitResized("app").Status.ContainerStatuses[0])
		expectLimits := func(limits string) {
			h.T.Helper()
			h.Contains(h.Limits(group), limits)
			h.Contains(h.Limits(path.Dir(group)), limits)
		}
		awaitCondition := func(kind v1.PodConditionType, reason string) *v1.Pod {
			h.T.Helper()
			return c.pods.Await("app", func(pod *v1.Pod) bool { return condition(pod, kind).Reason == reason })
		}

		c.resize("app", `{"requests":{"cpu":"500m"},"limits":{"cpu":"1","memory":"128Mi"}}`)
		c.awaitResized("app")
		expectLimits("quota=100000 memory=134217728")
		h.Evidence.Ask("app", "allocate", "80")

		// Across a restart of the agent, the pod holds what the last resize gave it, and neither its spec's nor its labels'.
		c.agent.Crash(func() { c.resize("app", `{"requests":{"cpu":"50"},"limits":{"cpu":"50"}}`) })
		host.Equal(h, "the allocated CPU", awaitCondition(v1.PodResizePending, "Infeasible").Status.ContainerStatuses[0].AllocatedResources.Cpu().String(), "500m")
		late := h.Pod("late")
		late.Spec.Containers[0].Resources.Requests = host.Resources("cpu=250m")
		c.pods.Assign(late)
		c.pods.Await("late", func(pod *v1.Pod) bool { return pod.Status.Reason == "OutOfcpu" })

		c.resize("app", `{"requests":{"cpu":"750m"},"limits":{"cpu":"750m"}}`)
		awaitCondition(v1.PodResizePending, "Deferred")
		expectLimits("quota=100000")
		c.resize("neighbour", `{"requests":{"cpu":"250m"},"limits":{"memory":"96Mi"}}`)
		c.awaitResized("app")
		expectLimits("quota=75000")
		restarted := c.awaitResized("neighbour").Status.ContainerStatuses[0]
		host.Equal(h, "the restarts for a resizePolicy", restarted.RestartCount, 1)
		h.Contains(h.Limits(path.Dir(h.CgroupOf(restarted))), "memory=100663296")

		c.resize("app", `{"limits":{"memory":"48Mi"}}`)
		h.Contains(condition(awaitCondition(v1.PodResizeInProgress, "Error"), v1.PodResizeInProgress).Message, "below current usage")
		expectLimits("memory=134217728")
		c.resize("app", `{"limits":{"memory":"112Mi"}}`)
		c.awaitResized("app")
		expectLimits("memory=117440512")
		h.Evidence.Undisturbed("app")
	})
}

func TestKubectlDebugAddsAContainerThatRunsOnce(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		tools := h.Registry.PushImage("tools:1", h.Registry.BuildFromPrograms(registryv1.Config{}, nil, "sh", "cat"))
		c.pods.Run(h.Pod("app"))
		h.Contains(c.KubectlWith("cat /proc/1/cmdline; exit 7\n", "debug", "app", "-i", "--profile=general", "--image="+tools, "--target=app", "-c", "once", "--", "sh"), "/workload")
		ended := func(pod *v1.Pod) bool {
			statuses := pod.Status.EphemeralContainerStatuses
			return len(statuses) > 0 && statuses[0].State.Terminated != nil && statuses[0].State.Terminated.ExitCode == 7
		}
		c.pods.Await("app", ended)
		h.Contains(c.Kubectl("logs", "app", "-c", "once"), "/workload")
		c.agent.Crash(func() {})
		c.settle()
		pod := c.pods.Await("app", host.IsReady)
		host.Equal(h, "whether it has stayed ended", ended(pod) && pod.Status.EphemeralContainerStatuses[0].RestartCount == 0, true)
		h.Evidence.Undisturbed("app")
		c.Kubectl("delete", "pod", "app")
		h.AwaitClean()
	})
}

func TestTheSchedulerCountsDevicesAndAClassesOverhead(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Write("/etc/cdi/vendor.yaml", "{cdiVersion: 0.7.0, kind: vendor.test/key, devices: [{name: only, containerEdits: {deviceNodes: [{path: /dev/key, hostPath: /dev/full}]}}]}")
		c := start(h, "--runtime-handler=plain=runc")
		c.KubectlWith("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: plain, overhead: {podFixed: {cpu: 125m}}}", "apply", "-f-")
		create := func(name string) {
			pod := h.Pod(name)
			pod.Spec.RuntimeClassName = new("heavy")
			pod.Spec.Containers[0].Resources.Limits = host.Resources("vendor.test/key=1 cpu=125m")
			c.KubectlWith(host.JSON(h, pod), "create", "-f-")
		}
		create("first")
		first := c.pods.Await("first", host.IsReady)
		h.ExpectLimits(path.Dir(h.CgroupOf(first.Status.ContainerStatuses[0])), 256, 10, "quota=25000 memory=max pids=max")
		create("second")
		c.pods.Await("second", func(pod *v1.Pod) bool {
			return strings.Contains(condition(pod, v1.PodScheduled).Message, "vendor.test/key")
		})
		c.Kubectl("delete", "pod", "first")
		c.pods.Await("second", host.IsReady)

		// A kind whose file has gone must not pass for a resource that needs no device.
		c.agent.Crash(func() { h.Must(os.Remove("/etc/cdi/vendor.yaml")) })
		c.AwaitKubectl("get nodes -o jsonpath={..allocatable}", `"vendor.test/key":"0"`)
	})
}
