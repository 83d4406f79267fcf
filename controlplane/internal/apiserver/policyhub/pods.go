package policyhub

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/api/policyfeed"
	"berth/internal/controller/workload"
)

// claim is a pod's to an address.
type claim struct {
	address  netip.Addr
	node     string
	identity policyfeed.Identity
}

// podIndex turns the changes of pods into those of addresses.
type podIndex struct {
	within    netip.Prefix
	claims    map[types.NamespacedName]claim
	claimants map[netip.Addr][]types.NamespacedName
	onNode    map[string]sets.Set[types.NamespacedName]
}

func newPodIndex(within netip.Prefix) *podIndex {
	return &podIndex{
		within:    within,
		claims:    map[types.NamespacedName]claim{},
		claimants: map[netip.Addr][]types.NamespacedName{},
		onNode:    map[string]sets.Set[types.NamespacedName]{},
	}
}

// claimOf is zero for a pod without an address of its own. A finished pod still shows the one that it has given back.
func (p *podIndex) claimOf(pod *v1.Pod) claim {
	if pod.Spec.HostNetwork || workload.Finished(pod) {
		return claim{}
	}
	for _, ip := range append([]v1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if address, err := netip.ParseAddr(ip.IP); err == nil && p.within.Contains(address) {
			return claim{address, pod.Spec.NodeName, policyfeed.IdentityOf(pod)}
		}
	}
	return claim{}
}

// set returns what the nodes must be told, and which nodes' own addresses have changed. Most changes of a pod concern no node.
func (p *podIndex) set(name types.NamespacedName, now claim) (update policyfeed.Update, nodes []string) {
	old := p.claims[name]
	if old.address == now.address && old.node == now.node && old.identity.Key() == now.identity.Key() {
		return update, nil
	}
	if old.address.IsValid() {
		p.remove(name, old)
	}
	if now.address.IsValid() {
		p.add(name, now)
	}
	for _, changed := range slices.CompactFunc([]claim{old, now}, func(a, b claim) bool { return a.address == b.address && a.node == b.node }) {
		if !changed.address.IsValid() {
			continue
		}
		nodes = append(nodes, changed.node)
		// Of two claims one is outdated, and its rights must not go to the other pod.
		if claimants := p.claimants[changed.address]; len(claimants) == 1 {
			update.Groups = append(update.Groups, policyfeed.Group{Identity: p.claims[claimants[0]].identity, Addresses: []netip.Addr{changed.address}})
		} else {
			update.Freed = append(update.Freed, changed.address)
		}
	}
	return update, nodes
}

func (p *podIndex) add(name types.NamespacedName, c claim) {
	p.claims[name] = c
	p.claimants[c.address] = append(p.claimants[c.address], name)
	if p.onNode[c.node] == nil {
		p.onNode[c.node] = sets.New[types.NamespacedName]()
	}
	p.onNode[c.node].Insert(name)
}

func (p *podIndex) remove(name types.NamespacedName, c claim) {
	delete(p.claims, name)
	p.claimants[c.address] = slices.DeleteFunc(p.claimants[c.address], func(other types.NamespacedName) bool { return other == name })
	if len(p.claimants[c.address]) == 0 {
		delete(p.claimants, c.address)
	}
	if p.onNode[c.node].Delete(name).Len() == 0 {
		delete(p.onNode, c.node)
	}
}

// own is the value for Update.Own.
func (p *podIndex) own(node string) map[netip.Addr]types.NamespacedName {
	own := map[netip.Addr]types.NamespacedName{}
	for name := range p.onNode[node] {
		own[p.claims[name].address] = name
	}
	return own
}
