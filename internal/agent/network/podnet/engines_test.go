package podnet

import (
	"net/netip"
	"testing"
)

func TestOtherEnginesFilesAreToldFromThoseForPods(t *testing.T) {
	for _, c := range []struct{ file, content, engine string }{
		{"87-podman-bridge.conflist", `{"name": "podman", "plugins": [{"type": "bridge", "bridge": "cni-podman0"}, {"type": "portmap"}]}`, "Podman"},
		{"app.conflist", `{"name": "app", "plugins": [{"type": "bridge", "bridge": "cni-podman1"}]}`, "Podman"},
		{"lan.conflist", "{\n   \"cniVersion\": \"0.4.0\",\n   \"name\": \"lan\",\n   \"plugins\": [{\"type\": \"macvlan\"}]}", "Podman"},
		{"nerdctl-app.conflist", `{"name": "app", "nerdctlID": "17f2", "plugins": [{"type": "bridge", "bridge": "br-17f2"}]}`, "nerdctl"},
		{"nerdctl-old.conflist", `{"name": "old", "nerdctlID": 1, "plugins": [{"type": "bridge", "bridge": "nerdctl1"}]}`, "nerdctl"},
		{"100-crio-bridge.conf", `{"name": "crio", "type": "bridge", "bridge": "cni0"}`, "CRI-O"},
		{"200-loopback.conf", `{"type": "loopback"}`, "loopback only"},
		{"200-loopback.conflist", `{"name": "loopback", "plugins": [{"type": "loopback"}]}`, "loopback only"},
		{"10-containerd-net.conflist", `{"name": "containerd-net", "plugins": [{"type": "bridge", "bridge": "cni0"}]}`, "containerd"},

		{"mine.conflist", "{\n  \"cniVersion\": \"0.4.0\",\n  \"name\": \"mine\",\n  \"plugins\": [{\"type\": \"macvlan\"}]}", ""},
		{"10-mine.conflist", "{\n   \"cniVersion\": \"0.4.0\",\n   \"name\": \"mine\",\n   \"plugins\": [{\"type\": \"bridge\", \"bridge\": \"cni0\"}]}", ""},
		{"10-mine.conflist", `{"name": "mine", "plugins": [{"type": "loopback"}, {"type": "ptp"}]}`, ""},
		{"10-flannel.conflist", `{"name": "cbr0", "plugins": [{"type": "flannel"}, {"type": "portmap"}]}`, ""},
		{"10-calico.conflist", `{"name": "k8s-pod-network", "plugins": [{"type": "calico"}]}`, ""},
		{"10-broken.conf", `{`, ""},
	} {
		if engine, found := engineOf(c.file, []byte(c.content)); engine != c.engine || found != (c.engine != "") {
			t.Errorf("%s: got %q, want %q", c.file, engine, c.engine)
		}
	}
}

func TestAnAddressOutsideTheNodesRangeIsAProblemUnlessThePluginAgreesOnIt(t *testing.T) {
	n := New(Options{})
	n.SetCluster(Cluster{Own: netip.MustParsePrefix("10.1.1.0/24")})
	for _, c := range []struct {
		name, ipam, address string
		problem             bool
	}{
		{"mine", `"type": "host-local", "subnet": "10.1.0.0/16"`, "10.1.0.2", true},
		{"mine", `"type": "host-local", "ranges": [[{"subnet": "172.30.0.0/24"}]]`, "172.30.0.2", true},
		{"mine", `"type": "host-local", "subnet": "10.1.1.0/24"`, "10.1.1.2", false},
		{"mine", `"type": "calico-ipam"`, "10.1.7.2", false},
		{builtInName, `"type": "host-local", "subnet": "10.87.0.0/16"`, "10.87.0.2", false},
	} {
		r := record{Attachment: Attachment{IPs: []string{"fd00::2", c.address}}, Config: []byte(`{"name": "` + c.name + `", "plugins": [{"ipam": {` + c.ipam + `}}]}`)}
		if got := n.rangeProblem(r); (got != Problem{}) != c.problem {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
