package e2e

import (
	"fmt"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const reasonInUse = "HostPortInUse"

func withHostPorts(h *host.Host, name string, ports ...v1.ContainerPort) *v1.Pod {
	container := webContainer(h, name)
	container.Ports = ports
	for i := range ports {
		ports[i].ContainerPort = 8080
	}
	return h.Pod(name, container)
}

func TestAPodWaitsForAHostPortOnWhichTheMachineListens(t *testing.T) {
	host.On(t, host.Docker, func(h *host.Host) {
		h.Outside()
		h.StartAgent()
		cases := []struct {
			name, network, address string
			port                   v1.ContainerPort
			waits                  bool
		}{
			{"all", "tcp4", ":22", v1.ContainerPort{HostPort: 22}, true},
			{"dual-stack", "tcp", "[::]:23", v1.ContainerPort{HostPort: 23, HostIP: host.NodeIP}, true},
			{"one-address", "udp4", "127.0.0.53:53", v1.ContainerPort{HostPort: 53, Protocol: v1.ProtocolUDP}, true},
			{"other-address", "udp4", "127.0.0.53:54", v1.ContainerPort{HostPort: 54, Protocol: v1.ProtocolUDP, HostIP: host.NodeIP}, false},
			{"other-protocol", "udp4", ":25", v1.ContainerPort{HostPort: 25}, false},
			{"ipv6-only", "tcp6", "[::]:26", v1.ContainerPort{HostPort: 26}, false},
		}
		var stops []func()
		for _, c := range cases {
			stops = append(stops, h.Listen(c.network, c.address))
			h.Apply(withHostPorts(h, c.name, c.port))
		}
		h.Run("docker", "run", "-d", "-p", "8099:8080", "-e", "WORKLOAD=dockers", "-v", h.Evidence.Dir+":/evidence", h.Registry.Workload(), "run", "--port=8080")
		h.Apply(withHostPorts(h, "rival", v1.ContainerPort{HostPort: 8099}))
		settled := func(pod *v1.Pod) bool { return host.IsReady(pod) || pod.Status.Reason == reasonInUse }
		for _, c := range cases {
			pod := h.AwaitPod(c.name, settled)
			host.Equal(h, "whether pod "+c.name+" waits", !host.IsReady(pod), c.waits)
			if c.waits {
				h.Contains(pod.Status.Message, fmt.Sprintf("host port %d/", c.port.HostPort), host.Holder())
			}
		}
		h.Contains(h.AwaitPod("rival", settled).Status.Message, "host port 8099/TCP is held by docker-proxy")
		awaitSummary(h, "all", "port 22/TCP is held by", "stop that program")

		for _, stop := range stops {
			stop()
		}
		for _, c := range cases {
			host.Equal(h, "the reason of pod "+c.name, h.AwaitReady(c.name).Status.Reason, "")
		}
		awaitAnswer(h, host.Get, "http://"+host.NodeIP+":22/name", "all")
	})
}

func TestAnEditToAHeldPortTakesNoPodDown(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartAgent()
		onTheNode := h.Pod("app", h.Container("app", "run", "--port=8081"))
		onTheNode.Spec.HostNetwork = true
		run(h, onTheNode)
		// The port's holder is the very pod that the edit replaces.
		h.Apply(withHostPorts(h, "app", v1.ContainerPort{HostPort: 8081}))
		h.Evidence.AwaitNth("app start", 2)

		stop := h.Listen("tcp4", ":22")
		h.Apply(withHostPorts(h, "app", v1.ContainerPort{HostPort: 22}))
		h.Contains(h.AwaitPod("app", hasReason(reasonInUse)).Status.Message, host.Holder())
		awaitSummary(h, "app", "port 22/TCP is held by", "stop that program")
		h.Evidence.Expect(1, "app SIGTERM")
		stop()
		awaitAnswer(h, host.Get, "http://127.0.0.1:22/name", "app")
	})
}

func TestAProgramThatListensLaterGetsItsConnections(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"built-in": "",
		"portmap": `{"cniVersion": "0.4.0", "name": "mine", "type": "bridge", "bridge": "mine0", "isDefaultGateway": true,
			"ipam": {"type": "host-local", "subnet": "172.30.0.0/24"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			host.On(t, host.Containerd, func(h *host.Host) {
				if config != "" {
					h.Write("/etc/cni/net.d/10-mine.conf", config)
				}
				checkALaterListener(h)
			})
		})
	}
}

func checkALaterListener(h *host.Host) {
	outside, agent := h.Outside(), h.StartAgent()
	run(h, withHostPorts(h, "web", v1.ContainerPort{HostPort: 22}, v1.ContainerPort{HostPort: 53, Protocol: v1.ProtocolUDP}), h.Pod("client"))
	url := "http://" + host.NodeIP + ":22/name"
	// All of the client's datagrams are one flow.
	byDatagram := func(address string) (string, error) { return h.Evidence.Try("client", "udp", address) }
	everyoneGets := func(want string) {
		h.T.Helper()
		awaitAnswer(h, outside.Get, url, want)
		awaitAnswer(h, host.Get, url, want)
		awaitAnswer(h, host.Get, "http://127.0.0.1:22/name", want)
		awaitAnswer(h, byDatagram, host.NodeIP+":53", want)
	}
	everyoneGets("web")

	agent.Stop(syscall.SIGKILL)
	stopTCP, stopUDP := h.Listen("tcp", ":22"), h.Listen("udp4", host.NodeIP+":53")
	if got := fetch(h, outside.Get, url); got != host.MachineAnswer {
		h.T.Fatalf("with the agent down, a connection from outside goes to %s", got)
	}
	h.StartAgent()
	everyoneGets(host.MachineAnswer)
	h.Contains(h.AwaitPod("web", hasReason(reasonInUse)).Status.Message, "host port 22/TCP is held by", host.Holder())

	stopTCP()
	stopUDP()
	everyoneGets("web")
	h.AwaitPod("web", hasReason(""))
	h.Evidence.Undisturbed("web")

	// Host ports on loopback open the pods' link to loopback addresses.
	client := h.AwaitReady("client")
	h.Shell(`nsenter --net="/run/berth/sandboxes/$1/net" sh -ec 'echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip link set lo down
		ip route flush table local dev lo || true; ip addr flush dev lo; ip route add 127.0.0.1 via "$(ip route show default | cut -d" " -f3)"'`, string(client.UID))
	h.Unanswered("from a pod to the node's loopback", fromPod(h, "client"), host.StatusURL+"/healthz")
}
