package policies

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/network/policyrules"
	"berth/internal/api/policyfeed"
)

// pod is one that has an address. It keeps its identity when no source lists it any more. It is part of a stored format.
type pod struct {
	podnet.Link
	Identity policyfeed.Identity `json:"identity"`
	// Source is "" if the spec is not known. The policies of both scopes then apply.
	Source string `json:"source,omitempty"`

	// revision is that of the spec that the fields are from.
	revision    desired.Revision
	withoutIPv6 bool
}

func (p *pod) identify(spec *v1.Pod) {
	p.Identity, p.Source = policyfeed.IdentityOf(spec), desired.SourceOf(spec)
}

func scopesOf(source string) [policyrules.Scopes]bool {
	return [policyrules.Scopes]bool{policyrules.Cluster: source != desired.SourceLocal, policyrules.Local: source != desired.SourceAPI}
}

// podTable has the pods that this run has attached, and from the first policy on all others too.
type podTable struct {
	byUID map[types.UID]*pod
	// inherited are those that an earlier run has stored. adopted is set once the earlier pods have been added.
	inherited []pod
	adopted   bool
	// unsaved says that a pod has changed.
	unsaved bool
	freed   []netip.Addr
}

// put replaces any other pod with the address, whose removal may not have been told yet.
func (t *podTable) put(p *pod) {
	for uid, other := range t.byUID {
		if other.Address == p.Address {
			t.remove(uid)
		}
	}
	t.byUID[p.UID], t.unsaved = p, true
}

func (t *podTable) remove(uid types.UID) {
	t.inherited = slices.DeleteFunc(t.inherited, func(p pod) bool { return p.UID == uid })
	if gone := t.byUID[uid]; gone != nil {
		delete(t.byUID, uid)
		t.freed, t.unsaved = append(t.freed, gone.Address), true
	}
}

// identify follows the specs that have changed.
func (t *podTable) identify(state *desired.State) {
	for _, spec := range state.Pods {
		if p := t.byUID[spec.UID]; p != nil && p.revision != spec.Revision() {
			p.identify(spec.Pod)
			p.revision, t.unsaved = spec.Revision(), true
		}
	}
}

// adopt adds the pods from before this run. The network's records have their addresses, and what was stored their labels.
func (t *podTable) adopt(network *podnet.Network, state *desired.State) {
	if t.adopted {
		return
	}
	earlier := map[types.UID]*pod{}
	for _, stored := range t.inherited {
		// Its record may be lost.
		if _, err := netlink.LinkByName(stored.Port); err == nil {
			earlier[stored.UID] = &stored
		}
	}
	for _, link := range network.Links() {
		if earlier[link.UID] == nil {
			earlier[link.UID] = &pod{Identity: policyfeed.Identity{Namespace: link.Namespace}}
		}
		earlier[link.UID].Link = link
	}
	attached := t.forRules()
	for uid, p := range earlier {
		if _, taken := attached[p.Address]; !taken && t.byUID[uid] == nil {
			t.byUID[uid] = p
		}
	}
	t.inherited, t.adopted = nil, true
	t.identify(state)
}

func (t *podTable) anyFenceable() bool {
	return slices.ContainsFunc(t.sorted(), func(p *pod) bool { return p.Port != "" })
}

func (t *podTable) sorted() []*pod {
	return slices.SortedFunc(maps.Values(t.byUID), func(a, b *pod) int { return a.Address.Compare(b.Address) })
}

func (t *podTable) forRules() map[netip.Addr]policyrules.Pod {
	pods := make(map[netip.Addr]policyrules.Pod, len(t.byUID))
	for _, p := range t.byUID {
		pods[p.Address] = policyrules.Pod{Identity: p.Identity, In: scopesOf(p.Source), Link: p.Port}
	}
	return pods
}

// Update tells which labels the pods have. It never blocks for long, and must come before a pod of the state is attached.
func (e *Enforcer) Update(state desired.State) {
	e.change(func() {
		e.desired, e.warningsDue = &state, true
		e.pods.identify(&state)
	})
}

// Add implements podnet.Fence.
func (e *Enforcer) Add(ctx context.Context, spec *v1.Pod, link podnet.Link) error {
	if link.Port != "" && desired.Assigned(spec) {
		if err := e.catchUp(ctx, spec.Namespace); err != nil {
			return err
		}
	}
	var awaited *round
	e.change(func() {
		added := &pod{Link: link}
		added.identify(spec)
		e.pods.put(added)
		// Its labels may have changed while it was attached.
		if e.desired != nil {
			e.pods.identify(e.desired)
		}
		e.warningsDue = true
		if link.Port != "" && (e.hasPolicies() || e.whyUnknown() != nil) {
			awaited = e.next
		}
	})
	if awaited == nil {
		return nil
	}
	return awaited.await(ctx, link.Bridged)
}

// Remove implements podnet.Fence.
func (e *Enforcer) Remove(uid types.UID) { e.change(func() { e.pods.remove(uid) }) }
