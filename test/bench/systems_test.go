package bench

import (
	"time"

	"k8s.io/client-go/kubernetes"

	"berth/test/framework/host"
)

// The systems, as the reports name them.
const (
	berth       = "Berth"
	berthDocker = "Berth-on-Docker"
	peer        = "Kubernetes"
	floor       = "floor"
	podman      = "Podman"
)

// cluster is one node with its control plane.
type cluster struct {
	*machine
	client kubernetes.Interface
	agent  *host.Process
	plane  []*host.Process
	// coldStart is the seconds from empty folders to a Ready node.
	coldStart float64
}

// startBerth leaves all at its default, but for the cgroup that keeps the host apart.
func startBerth(h *host.Host, agentFlags ...string) *cluster {
	c := &cluster{machine: newMachine(h, "berth")}
	began := time.Now()
	plane := h.StartControlPlane()
	h.Run(host.Program("berth-agent"), plane.JoinArgs("")...)
	if h.Runtime == host.Docker {
		agentFlags = append(agentFlags, "--runtime=docker")
	}
	c.client, c.plane, c.agent = plane.Client, []*host.Process{plane.Process}, h.Start(host.Program("berth-agent"), append(agentFlags, "--cgroup-root="+h.Cgroup)...)
	c.coldStart = awaitReadyNode(h, c.client).Sub(began).Seconds()
	return c
}

// startKubernetes lifts the rate limits, and runs no kube-proxy and no DNS, which Berth's agent has within it.
func startKubernetes(h *host.Host) *cluster {
	c := &cluster{machine: newMachine(h, "k8s.io")}
	h.PrepareForKubelet()
	began := time.Now()
	k := h.StartDurableKubernetes()
	c.agent = h.StartKubelet(k.NodeKubeconfig(host.NodeName), k.CAFile, host.NodeIP)
	controllers := k.LaunchControllers()
	c.client, c.plane = k.Client, append(controllers, k.Process, k.Etcd)
	c.coldStart = awaitReadyNode(h, c.client).Sub(began).Seconds()
	k.AwaitControllers()
	return c
}
