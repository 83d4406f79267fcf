package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// gatewayServer answers "gateway" on the built-in bridge's own address, which exists once a pod has started.
func gatewayServer(h *host.Host) string {
	listener, err := net.Listen("tcp", "10.87.0.1:0")
	h.Must(err)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "gateway") }))
	}()
	return listener.Addr().String()
}

func fetch(h *host.Host, get func(string) (string, error), url string) string {
	h.T.Helper()
	body, err := get(url)
	h.Must(err)
	return body
}

func TestPodsReachEachOtherAndTheOutside(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		outside := h.Outside()
		if h.Runtime == host.Containerd {
			h.Run("iptables", "-P", "FORWARD", "DROP")
		}
		h.Contains(h.Run("iptables", "-S", "FORWARD"), "-P FORWARD DROP")
		h.StartAgent()
		web := webContainer(h, "web")
		web.Ports[0].HostPort = 18080
		run(h, h.Pod("web", web, h.Container("side")), h.Pod("client"))
		status, client := h.AwaitReady("web").Status, h.AwaitReady("client").Status
		direct, mapped := "http://"+status.PodIP+":8080", "http://"+host.NodeIP+":18080"

		host.Equal(h, "host IP", status.HostIP, host.NodeIP)
		host.Equal(h, "node to pod", fetch(h, host.Get, direct+"/name"), "web")
		host.Equal(h, "within the pod", h.Evidence.Ask("side", "get", "http://localhost:8080/name"), "web")
		host.Equal(h, "pod to pod keeps the address", h.Evidence.Ask("client", "get", direct+"/peer"), client.PodIP)
		host.Equal(h, "outbound NAT", h.Evidence.Ask("client", "get", "http://"+host.OutsideIP), host.NodeIP)
		host.Equal(h, "MTU of the uplink", h.Evidence.Ask("client", "read", "/sys/class/net/eth0/mtu"), "1400\n")

		host.Equal(h, "host port from loopback", fetch(h, host.Get, "http://127.0.0.1:18080/name"), "web")
		host.Equal(h, "host port from the node", fetch(h, host.Get, mapped+"/name"), "web")
		host.Equal(h, "host port from outside", fetch(h, outside.Get, mapped+"/peer"), host.OutsideIP)
		host.Equal(h, "host port from its own pod", h.Evidence.Ask("side", "get", mapped+"/name"), "web")
		for _, bridgeFilter := range []string{"1", "0"} {
			h.Write("/proc/sys/net/bridge/bridge-nf-call-iptables", bridgeFilter)
			host.Equal(h, "host port from another pod", h.Evidence.Ask("client", "get", mapped+"/name"), "web")
		}

		host.Equal(h, "hostname", h.Evidence.Ask("side", "hostname", ""), "web-test-host")
		host.Equal(h, "HOSTNAME", h.Evidence.Ask("side", "env", "HOSTNAME"), "web-test-host")
		h.Contains(h.Evidence.Ask("side", "read", "/etc/hosts"), "127.0.0.1\tlocalhost", status.PodIP+"\tweb-test-host")
		host.Equal(h, "resolv.conf", h.Evidence.Ask("side", "read", "/etc/resolv.conf"), "nameserver 192.0.2.53\nsearch example.test\n")

		h.Delete("web", "client")
		h.AwaitClean()
	})
}

func TestAPodOnTheHostNetwork(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--node-ip=127.0.0.9", "--cni-bin-dir=/nowhere")
		pod := h.Pod("web", withPreStop(webContainer(h, "web"), httpHook("/event?arg=drain")))
		pod.Spec.HostNetwork = true
		run(h, pod)
		host.Equal(h, "pod IP", h.AwaitReady("web").Status.PodIP, "127.0.0.9")
		host.Equal(h, "on the node's loopback", fetch(h, host.Get, "http://127.0.0.1:8080/name"), "web")
		host.Equal(h, "hostname", h.Evidence.Ask("web", "hostname", ""), "Test-Host")
		h.Contains(h.Evidence.Ask("web", "read", "/etc/hosts"), "only-on-the-node")

		h.Apply(h.Pod("needs-cni"))
		h.AwaitStatus("/pods", `CNI plugin \"bridge\" is not in /nowhere`)
		h.AwaitStatus("/readyz", "[-]network failed", "containernetworking-plugins")
		h.Delete("web", "needs-cni")
		inOrder(h, "web drain", "web SIGTERM")
		h.AwaitClean()
	})
}

func TestTheUsersCNIConfigurationWins(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		const config = `{"cniVersion": "0.4.0", "name": "mine", "type": "bridge", "bridge": "mine0", "isDefaultGateway": true,
			"ipam": {"type": "host-local", "subnet": "%s"}}`
		path := h.Dir + "/cni/10-mine.conf"
		h.Write(path, fmt.Sprintf(config, "not a range"))
		agent := h.StartAgent("--cni-conf-dir=" + h.Dir + "/cni")
		web := webContainer(h, "web")
		web.Ports[0].HostPort = 18080
		h.Apply(h.Pod("web", web))
		h.AwaitStatus("/pods", "setting up the pod's network: CNI network mine")

		h.Write(path, fmt.Sprintf(config, "10.99.0.0/24"))
		host.Equal(h, "address from the user's range", strings.HasPrefix(h.AwaitReady("web").Status.PodIP, "10.99.0."), true)
		h.Evidence.Await("web start")
		host.Equal(h, "host port", fetch(h, host.Get, "http://127.0.0.1:18080/name"), "web")
		h.Lacks(h.Shell("ip -o link; iptables-save"), "berth0")

		// The pod leaves the network that it joined, even when the configuration has gone.
		h.Must(os.Remove(path))
		h.Delete("web")
		h.AwaitClean()

		// The portmap plugin never removes its shared chains.
		h.Contains(h.Run("iptables-save"), "CNI-HOSTPORT")
		agent.Stop(syscall.SIGTERM)
		berth(h, append([]string{"reset"}, h.AgentFlags()...)...)
		h.Lacks(h.Run("iptables-save"), "CNI-HOSTPORT")
	})
}

func TestFirewallRulesComeBackAndShieldTheNodesLoopback(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartAgent("--sync-frequency=300ms")
		web := webContainer(h, "web")
		web.Ports[0].HostPort = 18080
		run(h, h.Pod("web", web))

		// A pod with NET_ADMIN could route to the node's loopback like this. The test does it from outside the pod.
		inPod := "nsenter --net=/run/berth/sandboxes/" + string(h.AwaitReady("web").UID) + "/net "
		h.Shell(inPod + `sh -ec 'echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip link set lo down; ip route flush table local dev lo || true
			ip addr flush dev lo; ip route add 127.0.0.1 via 10.87.0.1'`)
		if _, err := h.Evidence.Try("web", "get", host.StatusURL+"/healthz"); err == nil {
			h.T.Error("a pod reached the status endpoint on the node's loopback")
		}
		// Without the rules it gets through, so the check above can fail.
		h.Shell("iptables -I INPUT -j ACCEPT; nft flush chain ip berth-ports input")
		host.Equal(h, "past the rules", h.Evidence.Ask("web", "get", host.StatusURL+"/healthz"), "ok\n")

		h.Shell("iptables -F; iptables -t nat -F POSTROUTING")
		h.Eventually(func() error {
			return host.Missing(h.Run("iptables-save"), "-A FORWARD -j BERTH-BRIDGE", "-A BERTH-BRIDGE -i berth0", "-A INPUT -d 127.0.0.0/8 -i berth0", "-A POSTROUTING -s 10.87.0.0/16 ! -o berth0")
		})
	})
}

func TestNameResolutionSettings(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Write("/etc/resolv.conf", "nameserver 127.0.0.53\nsearch lan\noptions edns0 ndots:1\n")
		h.Write("/run/systemd/resolve/resolv.conf", "nameserver 192.0.2.54\n")
		h.StartAgent()
		merged, none, onHost := h.Pod("merged"), h.Pod("none"), h.Pod("on-host")
		merged.Spec.Hostname, merged.Spec.HostAliases = "chosen", []v1.HostAlias{{IP: "192.0.2.9", Hostnames: []string{"db", "db.lan"}}}
		merged.Spec.DNSConfig = &v1.PodDNSConfig{Searches: []string{"extra"}, Options: []v1.PodDNSConfigOption{{Name: "ndots", Value: new("2")}}}
		none.Spec.DNSPolicy, none.Spec.DNSConfig = v1.DNSNone, &v1.PodDNSConfig{Nameservers: []string{"192.0.2.55"}}
		onHost.Spec.HostNetwork = true
		run(h, merged, none, onHost)
		for name, want := range map[string]string{
			"merged":  "nameserver 192.0.2.54\nsearch lan extra\noptions edns0 ndots:2\n",
			"none":    "nameserver 192.0.2.55\n",
			"on-host": "nameserver 127.0.0.53\nsearch lan\noptions edns0 ndots:1\n",
		} {
			host.Equal(h, name, h.Evidence.Ask(name, "read", "/etc/resolv.conf"), want)
		}
		host.Equal(h, "hostname", h.Evidence.Ask("merged", "hostname", ""), "chosen")
		host.Equal(h, "/etc/hostname", h.Evidence.Ask("merged", "read", "/etc/hostname"), "chosen\n")
		h.Contains(h.Evidence.Ask("merged", "read", "/etc/hosts"), "\tchosen\n", "192.0.2.9\tdb\tdb.lan\n")
	})
}
