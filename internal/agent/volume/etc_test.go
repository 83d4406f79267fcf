package volume

import (
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/podenv"
)

func TestResolvConfInACluster(t *testing.T) {
	const node = "nameserver 192.0.2.53\nsearch lan c.local\noptions rotate\n"
	const inCluster = "nameserver 169.254.53.53\nsearch ns.svc.c.local svc.c.local c.local lan\noptions "
	cluster := podenv.Cluster{Domain: "c.local", NameServers: []netip.Addr{netip.MustParseAddr("169.254.53.53")}}
	for name, c := range map[string]struct {
		spec    v1.PodSpec
		cluster podenv.Cluster
		want    string
	}{
		"ClusterFirst":        {v1.PodSpec{DNSPolicy: v1.DNSClusterFirst}, cluster, inCluster + "ndots:5\n"},
		"no cluster DNS":      {v1.PodSpec{DNSPolicy: v1.DNSClusterFirst}, podenv.Cluster{}, node},
		"Default":             {v1.PodSpec{DNSPolicy: v1.DNSDefault}, cluster, node},
		"hostNetwork":         {v1.PodSpec{DNSPolicy: v1.DNSClusterFirst, HostNetwork: true}, cluster, node},
		"hostNetwork, asking": {v1.PodSpec{DNSPolicy: v1.DNSClusterFirstWithHostNet, HostNetwork: true}, cluster, inCluster + "ndots:5\n"},
		"None":                {v1.PodSpec{DNSPolicy: v1.DNSNone, DNSConfig: &v1.PodDNSConfig{Nameservers: []string{"192.0.2.1"}}}, cluster, "nameserver 192.0.2.1\n"},
		"an option": {
			v1.PodSpec{DNSPolicy: v1.DNSClusterFirst, DNSConfig: &v1.PodDNSConfig{Options: []v1.PodDNSConfigOption{{Name: "ndots", Value: new("2")}}}}, cluster, inCluster + "ndots:2\n",
		},
	} {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}, Spec: c.spec}
		if got := parseResolver(node).inCluster(pod, c.cluster).forPod(&pod.Spec).String(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
