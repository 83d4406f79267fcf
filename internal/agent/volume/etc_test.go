package volume

import (
	"errors"
	"net/netip"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/host/resolver"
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
		if got := (resolverSources{Node: node, Domain: c.cluster.Domain, NameServers: c.cluster.NameServers}).resolvConf(pod); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARunningPodsResolvConfFollowsTheNodes(t *testing.T) {
	const first, second, edited = "nameserver 192.0.2.1\n", "nameserver 192.0.2.2\n", "nameserver 192.0.2.99\n"
	for name, c := range map[string]struct {
		policy                 v1.DNSPolicy
		sources                *resolverSources
		has, nodeHasNow, wants string
	}{
		"written after the boot":     {v1.DNSDefault, &resolverSources{}, "", first, first},
		"changed":                    {v1.DNSDefault, &resolverSources{Node: first}, edited, second, second},
		"edited by the pod":          {v1.DNSDefault, &resolverSources{Node: first}, edited, first, edited},
		"emptied on the node":        {v1.DNSDefault, &resolverSources{Node: first}, first, "", first},
		"of no concern to the pod":   {v1.DNSClusterFirst, &resolverSources{Node: first, Domain: "c.local"}, edited, second, edited},
		"without sources":            {v1.DNSClusterFirst, nil, edited, first, edited},
		"without sources, of no use": {v1.DNSClusterFirst, nil, "search lan\n", first, first},
	} {
		folder, node := Folder{dir: t.TempDir()}, &resolver.File{Path: t.TempDir() + "/resolv.conf"}
		err := errors.Join(writeInPlace(folder.path(resolvConfName), c.has), writeInPlace(node.Path, c.nodeHasNow))
		if c.sources != nil {
			err = errors.Join(err, folder.resolverSources().Save(*c.sources))
		}
		err = errors.Join(err, folder.RefreshResolvConf(&v1.Pod{Spec: v1.PodSpec{DNSPolicy: c.policy}}, node, podenv.Cluster{}))
		if got, _ := readIfPresent(folder.path(resolvConfName)); err != nil || got != c.wants {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, c.wants)
		}
	}
}
