package e2e

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestHostPortsFollowTheirPodAndOutlastAFlush(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		outside := h.Outside()
		h.StartAgent("--sync-frequency=300ms")
		server := func(name string) *v1.Pod {
			container := webContainer(h, name)
			container.Ports = []v1.ContainerPort{
				{ContainerPort: 8080, HostPort: 18080, Protocol: v1.ProtocolUDP},
				{ContainerPort: 8080, HostPort: 18081, HostIP: "127.0.0.1"},
				{ContainerPort: 8080, HostPort: 18082, HostIP: host.NodeIP},
			}
			return h.Pod(name, container)
		}
		// All of the client's datagrams are one flow, which begins before the port is open.
		awaitDatagram := func(want string) {
			h.T.Helper()
			h.Eventually(func() error {
				answer, err := h.Evidence.Try("client", "udp", host.NodeIP+":18080")
				if err != nil {
					answer = err.Error()
				}
				return host.Missing(answer, want)
			})
		}
		run(h, h.Pod("client"))
		awaitDatagram("connection refused")
		for _, name := range []string{"first", "second"} {
			run(h, server(name))
			awaitDatagram(name)
			host.Equal(h, "a port on loopback", fetch(h, host.Get, "http://127.0.0.1:18081/name"), name)
			host.Equal(h, "a port on the node's address", fetch(h, outside.Get, "http://"+host.NodeIP+":18082/name"), name)
			for _, closed := range []string{"http://" + host.NodeIP + ":18081", "http://127.0.0.1:18082"} {
				if _, err := host.Get(closed); err == nil || !strings.Contains(err.Error(), "connection refused") {
					h.T.Errorf("%s is not refused: %v", closed, err)
				}
			}

			h.Run("nft", "flush", "ruleset")
			h.Eventually(func() error { _, err := outside.Get("http://" + host.NodeIP + ":18082/name"); return err })
			h.Delete(name)
			h.AwaitGone(name)
			awaitDatagram("connection refused")
		}
		h.Delete("client")
		h.AwaitClean()
	})
}
