package cluster

import (
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func renumber(h *host.Host, link, address, gateway string) {
	h.Shell(`ip -4 address flush dev "$1"; ip address add "$2/24" dev "$1"; ip route add default via "$3"`, link, address, gateway)
}

func TestAOneMachineClusterFollowsANewAddress(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Outside()
		plane := h.StartControlPlane()
		h.Run(host.Program("berth-agent"), plane.JoinArgs("")...)
		h.Contains(h.Read(host.RootDir+"/kubeconfig"), host.NodeIP)
		agent, pods, pod := h.StartAgent(), h.PodsOf(plane.Client), h.Pod("on-host")
		pod.Spec.HostNetwork = true
		pods.Run(pod)

		const next = "192.0.2.9"
		renumber(h, "uplink", next, host.OutsideIP)
		pods.Await("on-host", func(pod *v1.Pod) bool { return pod.Status.PodIP == next && pod.Status.HostIP == next })
		plane.AwaitKubectl("get nodes -o wide", " Ready ", next)
		h.Contains(plane.Command("token", "create"), "https://"+next+":6443")
		h.Contains(plane.Kubectl("--server=https://"+next+":6443", "exec", "on-host", "--", "/workload", "task", "--say=reached"), "reached")
		h.Evidence.Undisturbed("on-host")

		// The same while neither program runs, on a node that has just joined.
		agent.Stop(syscall.SIGTERM)
		h.Run(host.Program("berth-agent"), plane.JoinArgs("")...)
		plane.Stop(syscall.SIGTERM)
		renumber(h, "uplink", "192.0.2.10", host.OutsideIP)
		plane.Start()
		report, _ := h.Try(host.Program("berth-agent"), "doctor")
		h.Contains(report, "at 127.0.0.1:6443 accepts the credentials")
		h.StartAgent()
		plane.AwaitKubectl("get nodes -o wide", " Ready ", "192.0.2.10")
	})
}

func TestNodesFollowTheControlPlaneToANewAddress(t *testing.T) {
	host.On(t, "", func(h *host.Host) {
		node := h.AddNode("a", host.Containerd)
		// Nothing is behind that gateway.
		const gateway = "198.51.100.254"
		renumber(h, "lan", host.LANAddress, gateway)
		plane := h.StartControlPlane()
		node.Run(host.Program("berth-agent"), plane.JoinArgs("")...)
		node.StartAgent()
		plane.AwaitKubectl("get nodes", " Ready ")

		renumber(h, "lan", "198.51.100.99", gateway)
		h.Eventually(func() error { return host.Missing(node.Read(host.RootDir+"/kubeconfig"), "https://198.51.100.99:6443") })
		renumber(node.Host, "eth0", "198.51.100.98", gateway)
		plane.AwaitKubectl("get nodes -o wide", " Ready ", "198.51.100.98")
	})
}
