package podnet

import (
	"fmt"
	"net/netip"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/network/routes"
)

// addresses hands out those of the node's range in a cluster. The pods' records are what is stored of it.
type addresses struct {
	mu      sync.Mutex
	holders map[netip.Addr]types.UID
	// last makes the addresses go round, so that one which others still remember is not given out again soon.
	last netip.Addr
}

// usable leaves out the range's first and last address, and the node's.
func usable(own netip.Prefix, address netip.Addr) bool {
	return own.Contains(address) && own.Contains(address.Next()) && routes.Gateway(own).Less(address)
}

func newAddresses(holders map[netip.Addr]types.UID) *addresses {
	a := &addresses{holders: holders}
	for address := range holders {
		if a.last.Less(address) {
			a.last = address
		}
	}
	return a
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
	for range 1 << (32 - own.Bits()) {
		a.last = a.last.Next()
		if !own.Contains(a.last) {
			a.last = own.Addr()
		}
		if _, kept := listed[a.last]; !kept && usable(own, a.last) && a.holders[a.last] == "" {
			a.holders[a.last] = uid
			return a.last, nil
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
