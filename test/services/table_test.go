package services

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"berth/internal/agent/network/clustercache"
	"berth/internal/agent/network/serviceproxy"
	"berth/test/framework/host"
)

// randomEntry draws from so few addresses and ports that Services often compete for them.
func randomEntry(random *rand.Rand) clustercache.Entry {
	entry := clustercache.Entry{Key: clustercache.Key{Namespace: "default", Name: fmt.Sprint("s", random.IntN(4))}}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if random.IntN(5) == 0 {
		return entry
	}
	protocol := v1.Protocol(pick("TCP", "UDP"))
	entry.Service = &v1.Service{Spec: v1.ServiceSpec{
		Type: v1.ServiceType(pick("NodePort", "LoadBalancer")), ClusterIP: pick("10.96.0.1", "10.96.0.2", "10.96.0.3", "None"),
		Ports:       []v1.ServicePort{{Protocol: protocol, Port: 80 + random.Int32N(2), NodePort: 30000 + random.Int32N(2)}},
		ExternalIPs: strings.Fields(pick("", "192.0.2.9", "10.96.0.1")), LoadBalancerSourceRanges: strings.Fields(pick("", "192.0.2.0/24 10.0.0.0/8")),
		ExternalTrafficPolicy: v1.ServiceExternalTrafficPolicy(pick("Cluster", "Local")), InternalTrafficPolicy: new(v1.ServiceInternalTrafficPolicy(pick("Cluster", "Local"))),
		SessionAffinity: v1.ServiceAffinity(pick("None", "ClientIP")), SessionAffinityConfig: &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: new(1 + random.Int32N(2))}},
	}}
	entry.Service.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: pick("192.0.2.1", "192.0.2.9")}}
	entry.Slices = []*discoveryv1.EndpointSlice{{Ports: []discoveryv1.EndpointPort{{Protocol: &protocol, Port: new(int32(8080))}}}}
	for range random.IntN(4) {
		entry.Slices[0].Endpoints = append(entry.Slices[0].Endpoints, discoveryv1.Endpoint{
			Addresses: []string{fmt.Sprint("10.88.0.", 2+random.IntN(4))}, NodeName: new(pick("here", "there")),
			Conditions: discoveryv1.EndpointConditions{Ready: new(random.IntN(3) > 0), Terminating: new(random.IntN(2) == 0)},
		})
	}
	return entry
}

// listTable puts the sets and chains in order. So are the elements, which nft may list as they are hashed.
func listTable(h *host.Host) string {
	_, text, _ := strings.Cut(h.Run("nft", "list", "table", "ip", "berth"), "\n")
	blocks := strings.Split(text, "\n\t}\n")
	for i, block := range blocks {
		head, elements, _ := strings.Cut(strings.TrimSpace(block), "elements = {")
		list := strings.Split(strings.Join(strings.Fields(strings.TrimSuffix(elements, "}")), ""), ",")
		slices.Sort(list)
		blocks[i] = head + strings.Join(list, ",")
	}
	slices.Sort(blocks)
	return strings.Join(blocks, "\n")
}

// checkUpdatesAgainstRewrites uses a host that has no agent.
func checkUpdatesAgainstRewrites(h *host.Host) {
	node := serviceproxy.Node{Name: "here", Pods: netip.MustParsePrefix("10.88.0.0/16"), DNS: netip.MustParseAddrPort("169.254.53.53:10253")}
	isNode := func(address netip.Addr) bool { return address.String() == "192.0.2.1" }
	rewrite := func(all map[clustercache.Key]clustercache.Entry) *serviceproxy.Proxy {
		p, err := serviceproxy.Rewrite(node, isNode, slices.Collect(maps.Values(all)))
		h.Must(err)
		return p
	}
	// A Rewrite that falls back on a new table gets a new handle.
	handle := func() string { return h.Shell("nft -a list table ip berth | sed -n 1p") }
	rewrite(nil)
	for seed := range uint64(8) {
		random, all, before := rand.New(rand.NewPCG(seed, 0)), map[clustercache.Key]clustercache.Entry{}, handle()
		p := rewrite(all)
		for range 15 {
			changed := map[clustercache.Key]clustercache.Entry{}
			for range 1 + random.IntN(3) {
				entry := randomEntry(random)
				all[entry.Key], changed[entry.Key] = entry, entry
			}
			h.Must(p.Update(slices.Collect(maps.Values(changed))))
		}
		updated := listTable(h)
		rewrite(all)
		host.Equal(h, fmt.Sprintf("seed %d: the table after a rewrite", seed), listTable(h), updated)
		host.Equal(h, fmt.Sprintf("seed %d: the table's handle", seed), handle(), before)
		h.Must(serviceproxy.Cluster.Remove())
		rewrite(all)
		host.Equal(h, fmt.Sprintf("seed %d: a new table", seed), listTable(h), updated)
	}
	h.Must(serviceproxy.Cluster.Remove())
}
