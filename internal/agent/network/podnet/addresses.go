package podnet

import (
	"fmt"
	"net/netip"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/routes"
)

// addresses hands out those of the routed ranges. The pods' records are what is stored of it.
type addresses struct {
	mu      sync.Mutex
	holders map[netip.Addr]types.UID
	// last makes each range's addresses go round, so that one which others still remember is not given out again soon.
	last map[netip.Prefix]netip.Addr
}

// usable leaves out the range's first and last address, and the node's.
func usable(own netip.Prefix, address netip.Addr) bool {
	return own.Contains(address) && own.Contains(address.Next()) && routes.Gateway(own).Less(address)
}

func newAddresses(holders map[netip.Addr]types.UID) *addresses {
	return &addresses{holders: holders, last: map[netip.Prefix]netip.Addr{}}
}

// reserve gives the address that is listed for the pod if it is free, and otherwise the next free one that is listed for no pod.
func (a *addresses) reserve(uid types.UID, name types.NamespacedName, own netip.Prefix, listed map[netip.Addr]types.NamespacedName) (netip.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for address, pod := range listed {
		if pod == name && usable(own, address) && a.holders[address] == "" {
			a.holders[address] = uid
			return address, nil
		}
	}
	next, begun := a.last[own]
	for address := range a.holders {
		if !begun && own.Contains(address) && next.Less(address) {
			next = address
		}
	}
	for range 1 << (32 - own.Bits()) {
		next = next.Next()
		if !own.Contains(next) {
			next = own.Addr()
		}
		if _, kept := listed[next]; !kept && usable(own, next) && a.holders[next] == "" {
			a.holders[next] = uid
			a.last[own] = next
			return next, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("every address of the node's range %s is in use; run fewer pods on the node", own)
}

func (a *addresses) release(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for address, holder := range a.holders {
		if holder == uid {
			delete(a.holders, address)
		}
	}
}

// readAddresses counts the pods of all agents. One whose record cannot be read is protected by its route.
func (n *Network) readAddresses() *addresses {
	holders := map[netip.Addr]types.UID{}
	uids, _ := n.recordedPods()
	for _, uid := range uids {
		if r, _, _ := n.file(uid).Load(); r.Range.IsValid() && r.address().IsValid() {
			holders[r.address()] = uid
		}
	}
	return newAddresses(holders)
}
