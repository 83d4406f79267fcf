package endpoints

import (
	"cmp"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const maxPerSlice = 100

// draft is what a slice is to hold.
type draft struct {
	group
	// stored is nil for a slice that has yet to be created.
	stored *discoveryv1.EndpointSlice
}

func (d *draft) changed() bool {
	return d.stored == nil || groupKey(d.family, d.ports) != groupKey(d.stored.AddressType, d.stored.Ports) || !equality.Semantic.DeepEqual(d.endpoints, d.stored.Endpoints)
}

// identity tells pods apart that share an address, as those on a host's network do.
func identity(endpoint discoveryv1.Endpoint) string {
	if endpoint.TargetRef == nil {
		return endpoint.Addresses[0]
	}
	return endpoint.Addresses[0] + " " + string(endpoint.TargetRef.UID)
}

// place returns a draft for each stored slice and each new one. A draft without endpoints is not needed.
// An endpoint never moves, as a reader could see it leave one slice before it joins the other.
func place(desired groups, stored []*discoveryv1.EndpointSlice) (drafts []*draft) {
	unplaced := map[string]map[string]discoveryv1.Endpoint{}
	for key, group := range desired {
		unplaced[key] = make(map[string]discoveryv1.Endpoint, len(group.endpoints))
		for _, endpoint := range group.endpoints {
			unplaced[key][identity(endpoint)] = endpoint
		}
	}
	take := func(d *draft, key string, from []discoveryv1.Endpoint) {
		for _, candidate := range from {
			if len(d.endpoints) == maxPerSlice || len(unplaced[key]) == 0 {
				return
			}
			if endpoint, open := unplaced[key][identity(candidate)]; open {
				d.endpoints = append(d.endpoints, endpoint)
				delete(unplaced[key], identity(candidate))
			}
		}
	}
	for _, slice := range stored {
		d := &draft{group{family: slice.AddressType, ports: slice.Ports}, slice}
		take(d, groupKey(d.family, d.ports), slice.Endpoints)
		drafts = append(drafts, d)
	}
	for _, key := range desired.keys() {
		for all := desired[key]; len(unplaced[key]) > 0; {
			d := sliceWithCapacity(all, drafts)
			if d == nil {
				d = &draft{}
				drafts = append(drafts, d)
			}
			d.family = all.family
			d.ports = all.ports
			take(d, key, all.endpoints)
		}
	}
	return drafts
}

// sliceWithCapacity prefers a slice that must be written anyway, and then the fullest, so that sparse ones run empty.
func sliceWithCapacity(desired *group, drafts []*draft) *draft {
	key := groupKey(desired.family, desired.ports)
	open := slices.DeleteFunc(slices.Clone(drafts), func(d *draft) bool {
		return d.family != desired.family || len(d.endpoints) == maxPerSlice || len(d.endpoints) > 0 && groupKey(d.family, d.ports) != key
	})
	if len(open) == 0 {
		return nil
	}
	worth := func(d *draft) int {
		if d.changed() {
			return maxPerSlice + len(d.endpoints)
		}
		return len(d.endpoints)
	}
	return slices.MaxFunc(open, func(a, b *draft) int { return cmp.Compare(worth(a), worth(b)) })
}
