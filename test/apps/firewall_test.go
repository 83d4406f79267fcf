package apps

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
	"berth/test/framework/visitor"
)

func TestServicesWorkOnAMachineWithANetworkOfItsOwn(t *testing.T) {
	t.Parallel()
	const ownCNI = `{"cniVersion": "0.4.0", "name": "own", "plugins": [{"type": "bridge", "bridge": "own0", "isDefaultGateway": true, "ipMasq": true, "hairpinMode": true,
		"ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}]}`
	for name, prepare := range map[string]func(*host.Host){
		"ufw":       (*host.Host).EnableUFW,
		"firewalld": (*host.Host).StartFirewalld,
		"CNI":       func(h *host.Host) { h.Write("/etc/cni/net.d/10-own.conflist", ownCNI) },
	} {
		t.Run(name, func(t *testing.T) {
			host.On(t, host.Containerd, func(h *host.Host) {
				outside, image := h.Outside(), shellImage(h)
				prepare(h)
				save(h, "app.yaml", workload("Deployment", "web", pod("web", image, serves("served"), "", ""), "")+service("web", 8000, ", type: LoadBalancer")+
					barePod(pod("client", image, serves("client"), "", ""))+service("client", 80, "")+visitor.Ingress("client", "client.test", "client", "", ""))
				h.StartAgent()
				settle(h)
				h.AwaitStatus("/readyz", "\nok")
				visit(h, outside.Get, "http://"+host.NodeIP+":8000", "served")
				visit(h, visitor.Visitor{From: outside.InNetwork, Address: host.NodeIP}.Get, "http://client.test", "client")
				for _, from := range []string{"client", "deploy/web"} {
					h.Contains(fetchIn(h, from, "http://web:8000")+fetchIn(h, from, "http://client"), "served", "client")
				}
			})
		})
	}
}

// A Service on localhost opens its pods' links to loopback addresses.
func TestAWorkloadDoesNotReachTheMachinesLoopback(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		save(h, "app.yaml", workload("StatefulSet", "web", pod("web", shellImage(h), serves("served"), "", ""), "")+service("web", 8000, ", type: LoadBalancer"))
		h.StartAgent()
		settle(h)
		visit(h, h.Get, "http://localhost:8000", "served")

		// A pod with NET_ADMIN could do this itself.
		inNetwork := "nsenter --net=/run/berth/sandboxes/" + string(get[v1.Pod](h, "pod/web-0").UID) + "/net "
		h.Shell(inNetwork + `sh -ec 'echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip link set lo down; ip route flush table local dev lo || true
			ip addr flush dev lo; ip route add 127.0.0.1 via 10.56.0.1'`)
		ask := inNetwork + "curl --silent --noproxy '*' --max-time 1 " + host.StatusURL + "/healthz || true"
		host.Equal(h, "the answer", h.Shell(ask), "")
		// Without the rules it gets through, so the check above can fail.
		h.Eventually(func() error { return host.Missing(h.Shell("nft flush ruleset; "+ask), "ok") })
	})
}
