package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func TestTheNodeRegistersAndRenewsItsLease(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Outside()
		c := start(h, "--node-labels=zone=a", "--register-with-taints=special=yes:NoSchedule", "--max-pods=7")
		h.Contains(c.Kubectl("get", "nodes", "-o", "wide"), host.NodeName, host.NodeIP, h.Runtime+"://", "+berth")
		c.AwaitKubectl("describe node", "zone=a", "kubernetes.io/hostname=test-host", "special=yes:NoSchedule", "Allocatable:", "MemoryPressure", "Registered")
		host.Equal(h, "the pods", c.Kubectl("get", "node", host.NodeName, "-o", "jsonpath={.status.capacity.pods} {.status.allocatable.pods}"), "7 7")
		renewal := []string{"get", "lease", "-n", "kube-node-lease", host.NodeName, "-o", "jsonpath={.spec.renewTime}"}
		c.AwaitKubectl(strings.Join(renewal, " "), "T")
		first := c.Kubectl(renewal...)
		h.Eventually(func() error {
			if c.Kubectl(renewal...) == first {
				return fmt.Errorf("the lease was last renewed at %s", first)
			}
			return nil
		})

		c.Kubectl("label", "node", host.NodeName, "by=admin")
		c.Kubectl("cordon", host.NodeName)
		h.StopRuntime(syscall.SIGTERM)
		c.AwaitKubectl("get nodes --show-labels", "NotReady,SchedulingDisabled", "by=admin")
		h.StartRuntime()
		c.AwaitKubectl("get nodes", " Ready,SchedulingDisabled")
	})
}

func TestAnAssignedPodGetsItsConfigurationAndIsReported(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		elsewhere := h.Pod("elsewhere")
		elsewhere.Spec.NodeName = "another"
		c.KubectlWith(host.JSON(h, elsewhere), "apply", "-f", "-")
		pod := configured(h, "app")
		pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "example.com/open"}}
		pod.Spec.SecurityContext = &v1.PodSecurityContext{WindowsOptions: &v1.WindowsSecurityContextOptions{}}
		c.pods.Assign(pod)
		c.AwaitKubectl("describe pod app", "CreateContainerConfigError", "Secret default/login is missing")
		c.createConfig()
		host.Equal(h, "the Secret", h.Evidence.Ask("app", "env", "PASSWORD"), "hunter2")
		c.setColour("blue")
		awaitColour(h, "app", "blue")

		c.AwaitKubectl("get pod app -o wide", "1/1", "Running", "0/1")
		c.Kubectl("patch", "pod", "app", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"example.com/open","status":"True"}]}}`)
		c.Kubectl("wait", "--for=condition=Ready", "pod/app")
		ready := c.pods.Await("app", host.IsReady)
		c.AwaitKubectl("describe pod app", ready.Status.PodIP, "Pulled", "Created", "Started", "kubelet", "FieldIgnored")
		c.settle()
		host.Equal(h, "the version of a pod that has not changed", c.pods.Await("app", host.IsReady).ResourceVersion, ready.ResourceVersion)
		c.agent.Crash(func() {})
		c.settle()
		host.Equal(h, "its status after a restart of the agent", host.JSON(h, c.pods.Await("app", host.IsReady).Status), host.JSON(h, ready.Status))
		h.Evidence.Undisturbed("app")
		h.Evidence.Expect(0, "elsewhere start")
		h.Lacks(c.agent.Output()+h.Status("/pods")+h.Status("/sources")+c.Kubectl("get", "events,pods", "-o", "yaml")+fmt.Sprint(h.Containers()), "hunter2")

		c.Kubectl("set", "image", "pod/app", "app="+h.Registry.Push("workload:2", registryv1.Config{}, map[string][]byte{"/version": []byte("2")}))
		h.Evidence.AwaitNth("app start", 2)
		h.Evidence.Expect(1, "app SIGTERM")
		host.Equal(h, "the new image", h.Evidence.Ask("app", "read", "/version"), "2")
		c.pods.Await("app", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
	})
}

func TestAPodThatDoesNotFitFailsUnlessCapacityIsBeingFreed(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		onPort := func(name string, args ...string) *v1.Pod {
			container := h.Container(name, args...)
			container.Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
			return h.Pod(name, container)
		}
		c.pods.Run(onPort("holder", "run", "--stubborn"))
		huge := h.Pod("huge")
		huge.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1000")}
		c.pods.Assign(huge)
		c.pods.Assign(onPort("clash"))
		c.AwaitKubectl("get pods", "OutOfcpu", "NodePorts")
		c.pods.Await("clash", host.InPhase(v1.PodFailed))

		c.Kubectl("delete", "pod", "holder", "--wait=false")
		c.pods.Assign(onPort("next"))
		waiting := c.pods.Await("next", func(pod *v1.Pod) bool { return pod.Status.Reason == "NodePorts" })
		host.Equal(h, "the phase of a pod that waits for capacity", waiting.Status.Phase, v1.PodPending)
		h.Evidence.Exit("holder", 0)
		c.pods.Await("next", host.IsReady)
		c.Kubectl("delete", "pods", "--all")
		h.AwaitClean()
		h.Evidence.Expect(0, "clash start", "huge start")
	})
}

func TestAFinishedPodNeverRunsAgain(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		job := h.Pod("job", h.Container("job", "task", "--code=4"))
		job.Spec.RestartPolicy = v1.RestartPolicyNever
		job.Spec.Volumes = append(job.Spec.Volumes, v1.Volume{Name: "scratch"})
		job.Spec.Containers[0].VolumeMounts = append(job.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: "scratch", MountPath: "/scratch"})
		c.pods.Assign(job)
		folder := host.RootDir + "/pods/berth-" + string(c.pods.Await("job", host.InPhase(v1.PodFailed)).UID)
		// Its volumes are of no more use, and its logs are.
		h.Eventually(func() error {
			return host.Missing(h.Shell(`cd "$1"; echo "<$(ls -d containers volumes 2>/dev/null)>"`, folder), "<containers>")
		})
		c.settle()
		c.agent.Crash(func() {
			for id := range h.Containers() {
				h.ForceRemove(id)
			}
		})
		c.settle()
		h.Evidence.Expect(1, "job.task start")
		host.Equal(h, "the exit code", lastExit([]*v1.Pod{c.pods.Await("job", host.InPhase(v1.PodFailed))}), 4)
	})
}

func TestStatusSurvivesRivalWritersAndNeverLandsOnANewPodOfTheName(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h, "--backoff-start=1ms", "--backoff-max=1ms")
		c.pods.Run(h.Pod("app"))
		const exits = 5
		rivalDone, stop := make(chan int), make(chan struct{})
		go func() {
			writes := 0
			for stopped := false; !stopped && writes < 5000; writes++ {
				select {
				case <-stop:
					stopped = true
				default:
				}
				patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"rival","status":"True","message":"%d"}]}}`, writes)
				if _, err := c.pods.Patch(t.Context(), "app", "application/strategic-merge-patch+json", patch, metav1.PatchOptions{}, "status"); err != nil {
					t.Error(err)
				}
			}
			rivalDone <- writes - 1
		}()
		for i := range exits {
			h.Evidence.AwaitNth("app start", i+1)
			h.Evidence.Exit("app", 1)
		}
		close(stop)
		last := <-rivalDone
		pod := c.pods.Await("app", func(pod *v1.Pod) bool {
			return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == exits
		})
		h.Contains(host.JSON(h, pod.Status), fmt.Sprintf(`"message": "%d"`, last))

		// The old pod's status update waits behind a dead connection while its name passes to a pod that is on no node.
		c.link.Down()
		h.Evidence.Exit("app", 9)
		h.Evidence.AwaitNth("app start", exits+2)
		c.Kubectl("delete", "pod", "app", "--force")
		successor := h.Pod("app")
		successor.Spec.NodeName = "another"
		created, err := c.pods.Create(t.Context(), successor, metav1.CreateOptions{})
		h.Must(err)
		c.link.Up()
		h.AwaitClean()
		c.settle()
		host.Equal(h, "the successor's version", c.pods.Await("app", host.InPhase(v1.PodPending)).ResourceVersion, created.ResourceVersion)
	})
}
