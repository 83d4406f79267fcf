// Package cluster tests the built agent and control plane together, with real kubectl, etcd and containers.
package cluster

import (
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// cluster is a control plane with one node, which has joined it over a link that the test can break.
type cluster struct {
	*host.ControlPlane
	h     *host.Host
	pods  host.APIPods
	link  *host.Link
	agent *host.Agent
}

func join(h *host.Host, plane *host.ControlPlane, agentFlags ...string) *cluster {
	h.T.Helper()
	c := &cluster{ControlPlane: plane, h: h, pods: h.PodsOf(plane.Client), link: h.LinkTo("127.0.0.1:6443")}
	if output, err := c.Join(c.link.Address); err != nil {
		h.T.Fatalf("join: %v\n%s", err, output)
	}
	c.agent = h.StartAgent(agentFlags...)
	c.AwaitKubectl("get nodes", " Ready ")
	return c
}

func start(h *host.Host, agentFlags ...string) *cluster {
	h.T.Helper()
	return join(h, h.StartControlPlane(), agentFlags...)
}

// settle takes a pod of its own through a start and a deletion, so that the agent has had time to do all it was going to.
func (c *cluster) settle() {
	c.h.T.Helper()
	c.pods.Run(c.h.Pod("canary"))
	c.Kubectl("delete", "pod", "canary")
}

func withPreStop(container v1.Container, args ...string) v1.Container {
	container.Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: append([]string{"/workload", "preStop"}, args...)}}}
	return container
}

// configured returns a pod that has the Secret login as $PASSWORD, and the ConfigMap settings in /settings.
func configured(h *host.Host, name string) *v1.Pod {
	container := h.Container(name)
	container.Env = append(container.Env, v1.EnvVar{Name: "PASSWORD", ValueFrom: &v1.EnvVarSource{
		SecretKeyRef: &v1.SecretKeySelector{LocalObjectReference: v1.LocalObjectReference{Name: "login"}, Key: "password"},
	}})
	container.VolumeMounts = append(container.VolumeMounts, v1.VolumeMount{Name: "settings", MountPath: "/settings"})
	pod := h.Pod(name, container)
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "settings", VolumeSource: v1.VolumeSource{
		ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "settings"}},
	}})
	return pod
}

func (c *cluster) createConfig() {
	c.h.T.Helper()
	c.Kubectl("create", "secret", "generic", "login", "--from-literal=password=hunter2")
	c.Kubectl("create", "configmap", "settings", "--from-literal=colour=red")
}

func (c *cluster) setColour(colour string) {
	c.h.T.Helper()
	c.Kubectl("patch", "configmap", "settings", "-p", `{"data":{"colour":"`+colour+`"}}`)
}

func awaitColour(h *host.Host, workload, colour string) {
	h.T.Helper()
	h.Eventually(func() error {
		got, _ := h.Evidence.Try(workload, "read", "/settings/colour")
		return host.Missing(got, colour)
	})
}

// lastExit is the exit code of a pod's first container in its last version, or -1.
func lastExit(history []*v1.Pod) int32 {
	if statuses := history[len(history)-1].Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Terminated != nil {
		return statuses[0].State.Terminated.ExitCode
	}
	return -1
}
