package apps

import (
	"testing"

	"berth/test/framework/host"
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
					barePod(pod("client", image, serves("client"), "", ""))+service("client", 80, ""))
				h.StartAgent()
				settle(h)
				h.AwaitStatus("/readyz", "\nok")
				visit(h, outside.Get, "http://"+host.NodeIP+":8000", "served")
				for _, from := range []string{"client", "deploy/web"} {
					h.Contains(fetchIn(h, from, "http://web:8000")+fetchIn(h, from, "http://client"), "served", "client")
				}
			})
		})
	}
}
