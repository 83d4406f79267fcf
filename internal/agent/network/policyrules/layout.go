package policyrules

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
)

// layout is all of the table but the elements of the selections' sets.
type layout struct {
	// policies are those of the namespaces that have a pod on the node.
	policies   map[*networkingv1.NetworkPolicySpec]*policy
	used       sets.Set[*policy]
	chains     map[string][]Rule
	selections map[firewall.Set]selection
	blocks     map[string][]netip.Prefix
	entries    sets.Set[entry]
}

// entry is an element of a fixed set.
type entry struct {
	set     firewall.Set
	element firewall.Element
}

// fence is what the policies make of a pod. A path is missing if the pod is not isolated on it, and has no chain if nothing is allowed.
type fence map[Path]string

// layOut compiles only the policies that are not among the earlier ones.
func layOut(in Inputs, earlier map[*networkingv1.NetworkPolicySpec]*policy) layout {
	l := layout{
		policies:   map[*networkingv1.NetworkPolicySpec]*policy{},
		used:       sets.New[*policy](),
		chains:     map[string][]Rule{},
		selections: map[firewall.Set]selection{},
		blocks:     map[string][]netip.Prefix{},
		entries:    sets.New[entry](),
	}
	type subject struct {
		identity string
		in       [Scopes]bool
	}
	fences := map[subject]fence{}
	for address, pod := range in.Pods {
		if pod.Link == "" {
			continue
		}
		key := subject{pod.Key(), pod.In}
		if fences[key] == nil {
			fences[key] = l.fenceOf(l.selecting(in, pod, earlier))
		}
		l.addPod(address, pod.Link, fences[key])
	}
	for _, other := range in.Others {
		l.entries.Insert(entry{proxySet(), firewall.Element{Source: other.ProxySource}})
	}
	return l
}

// selecting lists the policies that select a pod, and adds their parts.
func (l layout) selecting(in Inputs, pod Pod, earlier map[*networkingv1.NetworkPolicySpec]*policy) (selecting []*policy) {
	for scope := range Scopes {
		if !pod.In[scope] {
			continue
		}
		for name, spec := range in.States[scope].PoliciesIn(pod.Namespace) {
			p := cmp.Or(l.policies[spec], earlier[spec])
			if p == nil {
				p = &policy{scope: scope, namespace: pod.Namespace, name: name, spec: spec, subjects: policyfeed.Selector(&spec.PodSelector)}
			}
			l.policies[spec] = p
			if p.subjects.Matches(labels.Set(pod.Labels)) {
				l.use(in, p)
				selecting = append(selecting, p)
			}
		}
	}
	return selecting
}

func (l layout) use(in Inputs, p *policy) {
	if l.used.Has(p) {
		return
	}
	l.used.Insert(p)
	if p.parts == nil {
		p.compile(in)
	}
	maps.Copy(l.chains, p.parts.chains)
	maps.Copy(l.selections, p.parts.selections)
	maps.Copy(l.blocks, p.parts.blocks)
}

func (l layout) fenceOf(selecting []*policy) fence {
	f := fence{}
	for _, path := range Paths() {
		var chains []string
		for _, p := range selecting {
			if p.isolates(path) {
				f[path] = ""
			}
			if chain, allows := p.parts.entries[path]; allows {
				chains = append(chains, chain)
			}
		}
		if len(chains) > 0 {
			f[path] = l.join(chains)
		}
	}
	return f
}

// join returns a chain that accepts what any of some do.
func (l layout) join(chains []string) string {
	if len(chains) == 1 {
		return chains[0]
	}
	slices.Sort(chains)
	name := nameOf("any", strings.Join(chains, " "))
	jumps := make([]Rule, len(chains))
	for i, chain := range chains {
		jumps[i].Jump = chain
	}
	l.chains[name] = jumps
	return name
}

func (l layout) addPod(address netip.Addr, link string, f fence) {
	l.entries.Insert(entry{linkSet(), firewall.Element{Link: link}})
	element := firewall.Element{Source: address, Destination: address}
	for path, chain := range f {
		l.entries.Insert(entry{selfSet(), element})
		l.entries.Insert(entry{isolatedSet(path), element})
		if chain != "" {
			l.entries.Insert(entry{chainMap(path), firewall.Element{Source: address, Destination: address, Goto: chain}})
		}
	}
}
