package policyfeed

import (
	"iter"
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// State is the sum of Updates. Its zero value is empty. It takes their contents over, and is not safe for concurrent use.
type State struct {
	Revision uint64
	// Own is replaced, and never changed.
	Own map[netip.Addr]types.NamespacedName

	// policies and groups are by namespace first.
	policies   map[string]map[string]*networkingv1.NetworkPolicySpec
	groups     map[string]map[string]*group
	namespaces map[string]map[string]string
	holders    map[address]*group
}

// address takes a sixth of the memory of a netip.Addr.
type address = [4]byte

type group struct {
	Identity
	key       string
	addresses sets.Set[address]
}

func put[V any](outer *map[string]map[string]V, namespace, key string, value V) {
	if *outer == nil {
		*outer = map[string]map[string]V{}
	}
	if (*outer)[namespace] == nil {
		(*outer)[namespace] = map[string]V{}
	}
	(*outer)[namespace][key] = value
}

func remove[V any](outer map[string]map[string]V, namespace, key string) {
	delete(outer[namespace], key)
	if len(outer[namespace]) == 0 {
		delete(outer, namespace)
	}
}

// Apply passes over addresses that are not IPv4.
func (s *State) Apply(update Update) {
	if update.Reset {
		*s = State{}
	}
	s.Revision = max(s.Revision, update.Revision)
	if update.Own != nil {
		s.Own = update.Own
	}
	for _, policy := range update.Policies {
		if policy.Spec == nil {
			remove(s.policies, policy.Namespace, policy.Name)
		} else {
			put(&s.policies, policy.Namespace, policy.Name, policy.Spec)
		}
	}
	for _, namespace := range update.Namespaces {
		delete(s.namespaces, namespace.Name)
		for key, value := range namespace.Labels {
			put(&s.namespaces, namespace.Name, key, value)
		}
	}
	for _, freed := range update.Freed {
		s.free(freed)
	}
	for _, added := range update.Groups {
		s.addGroup(added)
	}
}

func (s *State) free(at netip.Addr) {
	if !at.Is4() || s.holders[at.As4()] == nil {
		return
	}
	holder := s.holders[at.As4()]
	delete(s.holders, at.As4())
	if holder.addresses.Delete(at.As4()).Len() == 0 {
		remove(s.groups, holder.Namespace, holder.key)
	}
}

func (s *State) addGroup(added Group) {
	if s.holders == nil {
		s.holders = map[address]*group{}
	}
	key := added.Key()
	for _, at := range added.Addresses {
		if !at.Is4() {
			continue
		}
		s.free(at)
		holder := s.groups[added.Namespace][key]
		if holder == nil {
			holder = &group{Identity: added.Identity, key: key, addresses: sets.New[address]()}
			put(&s.groups, added.Namespace, key, holder)
		}
		holder.addresses.Insert(at.As4())
		s.holders[at.As4()] = holder
	}
}

// HasPolicies reports whether there is any.
func (s *State) HasPolicies() bool { return len(s.policies) > 0 }

// PoliciesIn has a namespace's by name. The caller must not change them. A changed policy has another spec.
func (s *State) PoliciesIn(namespace string) map[string]*networkingv1.NetworkPolicySpec {
	return s.policies[namespace]
}

// NamespaceLabels has the label with its name for a namespace that no object defines.
func (s *State) NamespaceLabels(name string) map[string]string {
	if labels := s.namespaces[name]; labels != nil {
		return labels
	}
	return map[string]string{v1.LabelMetadataName: name}
}

// IdentityAt is that of the pod with an address.
func (s *State) IdentityAt(at netip.Addr) (_ Identity, held bool) {
	if !at.Is4() || s.holders[at.As4()] == nil {
		return Identity{}, false
	}
	return s.holders[at.As4()].Identity, true
}

// NamespacesWithPods is in no order.
func (s *State) NamespacesWithPods() iter.Seq[string] { return maps.Keys(s.groups) }

// AddressesIn lists those of a namespace's pods whose identity is wanted.
func (s *State) AddressesIn(namespace string, wanted func(Identity) bool) (addresses []netip.Addr) {
	for _, g := range s.groups[namespace] {
		if wanted(g.Identity) {
			addresses = g.appendAddresses(addresses)
		}
	}
	return addresses
}

func (g *group) appendAddresses(addresses []netip.Addr) []netip.Addr {
	for at := range g.addresses {
		addresses = append(addresses, netip.AddrFrom4(at))
	}
	return addresses
}

// Snapshot is the Reset that leads to this state. It stays valid when the state moves on.
func (s *State) Snapshot() Update {
	snapshot := Update{Reset: true, Revision: s.Revision, Own: s.Own}
	for _, namespace := range slices.Sorted(maps.Keys(s.policies)) {
		for _, name := range slices.Sorted(maps.Keys(s.policies[namespace])) {
			snapshot.Policies = append(snapshot.Policies, Policy{namespace, name, s.policies[namespace][name]})
		}
	}
	for name, labels := range s.namespaces {
		snapshot.Namespaces = append(snapshot.Namespaces, Namespace{name, labels})
	}
	for _, groups := range s.groups {
		for _, g := range groups {
			snapshot.Groups = append(snapshot.Groups, Group{g.Identity, g.appendAddresses(nil)})
		}
	}
	return snapshot
}
