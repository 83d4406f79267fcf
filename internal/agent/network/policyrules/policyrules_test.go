package policyrules

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"berth/internal/agent/network/firewall"
	"berth/internal/api/policyfeed"
	"berth/internal/helper/routing"
)

type packet struct {
	from, to netip.Addr
	protocol v1.Protocol
	port     uint16
}

// kernel takes changes as nftables would, and fails the test on any that it would refuse.
type kernel struct {
	t      *testing.T
	sets   map[string]map[firewall.Element]string
	blocks map[string][]netip.Prefix
	chains map[string][]Rule
}

func newKernel(t *testing.T) *kernel {
	k := &kernel{t, map[string]map[firewall.Element]string{}, map[string][]netip.Prefix{}, map[string][]Rule{}}
	k.apply(Changes{AddedSets: FixedSets()})
	return k
}

func keyOf(set firewall.Set, e firewall.Element) (key firewall.Element) {
	switch set.Key {
	case firewall.InLink:
		key.Link = e.Link
	case firewall.Source:
		key.Destination = e.Source
	case firewall.Destination:
		key.Destination = e.Destination
	case firewall.Source | firewall.Destination:
		key.Source, key.Destination = e.Source, e.Destination
	default:
		key.Destination, key.Protocol, key.Port = e.Destination, e.Protocol, e.Port
	}
	return key
}

func (k *kernel) apply(c Changes) {
	for _, set := range c.AddedSets {
		k.sets[set.Name] = map[firewall.Element]string{}
	}
	maps.Copy(k.blocks, c.AddedBlocks)
	maps.Copy(k.chains, c.Chains)
	for set, elements := range c.RemovedElements {
		for _, e := range elements {
			if _, has := k.sets[set.Name][keyOf(set, e)]; !has {
				k.t.Fatalf("%s lacks %v", set.Name, e)
			}
			delete(k.sets[set.Name], keyOf(set, e))
		}
	}
	for set, elements := range c.AddedElements {
		for _, e := range elements {
			if _, has := k.sets[set.Name][keyOf(set, e)]; has {
				k.t.Fatalf("%s has %v already", set.Name, e)
			}
			k.sets[set.Name][keyOf(set, e)] = e.Goto
		}
	}
	for _, name := range c.RemovedChains {
		delete(k.chains, name)
	}
	for _, set := range c.RemovedSets {
		delete(k.sets, set.Name)
		delete(k.blocks, set.Name)
	}
	for name, rules := range k.chains {
		for _, r := range rules {
			if r.Jump != "" && k.chains[r.Jump] == nil || r.NamedPort != "" && k.sets[r.NamedPort] == nil ||
				r.Addresses != "" && k.sets[r.Addresses] == nil && k.blocks[r.Addresses] == nil {
				k.t.Fatalf("the rule %+v of %s names what is missing", r, name)
			}
		}
	}
}

func (k *kernel) has(set string, key firewall.Element) bool {
	_, has := k.sets[set][key]
	return has || containsAny(k.blocks[set], key.Destination)
}

func (k *kernel) accepts(chain string, p packet) bool {
	return slices.ContainsFunc(k.chains[chain], func(r Rule) bool {
		peer := p.to
		if r.Peer == firewall.Source {
			peer = p.from
		}
		return (r.Addresses == "" || k.has(r.Addresses, firewall.Element{Destination: peer})) &&
			(!r.Prefix.IsValid() || r.Prefix.Contains(peer)) &&
			(r.Protocol == 0 || r.Protocol == protocolNumber(p.protocol)) &&
			(r.Ports[0] == 0 || r.Ports[0] <= p.port && p.port <= r.Ports[1]) &&
			(r.NamedPort == "" || k.has(r.NamedPort, firewall.Element{Destination: p.to, Protocol: protocolNumber(p.protocol), Port: p.port})) &&
			(r.Jump == "" || k.accepts(r.Jump, p))
	})
}

func (k *kernel) passes(path Path, p packet) bool {
	subject := firewall.Element{Destination: p.to}
	if path.Subject() == firewall.Source {
		subject.Destination = p.from
	}
	return !k.has(IsolatedSet(path), subject) || k.accepts(k.sets[ChainMap(path)][subject], p)
}

// world is the truth, kept apart from the States that the Compiler reads.
type world struct {
	Inputs
	compiler   Compiler
	policies   [Scopes]map[[2]string]*networkingv1.NetworkPolicySpec
	namespaces [Scopes]map[string]map[string]string
	listed     map[netip.Addr]policyfeed.Identity
}

func newWorld() *world {
	w := &world{listed: map[netip.Addr]policyfeed.Identity{}}
	w.Node.Range = netip.MustParsePrefix("10.0.0.0/30")
	for scope := range Scopes {
		w.States[scope] = &policyfeed.State{}
		w.policies[scope] = map[[2]string]*networkingv1.NetworkPolicySpec{}
		w.namespaces[scope] = map[string]map[string]string{}
	}
	return w
}

func (w *world) update(scope Scope, update policyfeed.Update) {
	w.States[scope].Apply(update)
	w.compiler.Note(update)
}

func (w *world) podAt(scope Scope, address netip.Addr) (policyfeed.Identity, bool) {
	if pod, own := w.Pods[address]; own || w.Node.Range.Contains(address) || scope == Local {
		return pod.Identity, pod.In[scope]
	}
	pod, listed := w.listed[address]
	return pod, listed
}

func matches(selector *metav1.LabelSelector, set map[string]string) bool {
	parsed, _ := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || parsed.Matches(labels.Set(set))
}

func (w *world) isPeer(scope Scope, namespace string, peer networkingv1.NetworkPolicyPeer, address netip.Addr) bool {
	if block := peer.IPBlock; block != nil {
		in := func(text string) bool { return netip.MustParsePrefix(text).Contains(address) }
		return in(block.CIDR) && !slices.ContainsFunc(block.Except, in)
	}
	pod, isPod := w.podAt(scope, address)
	return isPod && matches(peer.PodSelector, pod.Labels) && matches(peer.NamespaceSelector, w.namespaces[scope][pod.Namespace]) &&
		(peer.NamespaceSelector != nil || pod.Namespace == namespace)
}

func (w *world) isPort(scope Scope, port networkingv1.NetworkPolicyPort, p packet) bool {
	switch receiver, isPod := w.podAt(scope, p.to); {
	case *port.Protocol != p.protocol:
		return false
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.String:
		return isPod && slices.Contains(receiver.Ports, policyfeed.Port{Name: port.Port.StrVal, Protocol: p.protocol, Number: p.port})
	}
	return port.Port.IntVal <= int32(p.port) && int32(p.port) <= ptr.Deref(port.EndPort, port.Port.IntVal)
}

// allows reads the policies as Kubernetes documents them.
func (w *world) allows(direction networkingv1.PolicyType, p packet) bool {
	subject, other := w.Pods[p.to], p.from
	if direction == networkingv1.PolicyTypeEgress {
		subject, other = w.Pods[p.from], p.to
	}
	isolated := false
	for scope := range Scopes {
		for key, spec := range w.policies[scope] {
			if subject.Link == "" || !subject.In[scope] || key[0] != subject.Namespace || !matches(&spec.PodSelector, subject.Labels) || !slices.Contains(spec.PolicyTypes, direction) {
				continue
			}
			isolated = true
			rules := spec.Egress
			if direction == networkingv1.PolicyTypeIngress {
				rules = nil
				for _, rule := range spec.Ingress {
					rules = append(rules, networkingv1.NetworkPolicyEgressRule{Ports: rule.Ports, To: rule.From})
				}
			}
			for _, rule := range rules {
				if (len(rule.To) == 0 || slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return w.isPeer(scope, key[0], peer, other) })) &&
					(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(port networkingv1.NetworkPolicyPort) bool { return w.isPort(scope, port, p) })) {
					return true
				}
			}
		}
	}
	return !isolated
}

const addressCount = 8

func addressNumber(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(n)}) }

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) selector() *metav1.LabelSelector {
	operator := pick(d, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn)
	return pick(d, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: d.labels()},
		&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "k", Operator: operator, Values: []string{"a"}}}})
}

func (d dice) labels() map[string]string { return map[string]string{"k": pick(d, "a", "b")} }

func (d dice) protocol() v1.Protocol { return pick(d, v1.ProtocolTCP, v1.ProtocolSCTP) }

func (d dice) identity() policyfeed.Identity {
	return policyfeed.Identity{Namespace: pick(d, "x", "y"), Labels: d.labels(), Ports: []policyfeed.Port{{Name: "web", Protocol: d.protocol(), Number: uint16(1 + d.IntN(3))}}}
}

func (d dice) rule() (rule networkingv1.NetworkPolicyEgressRule) {
	for range d.IntN(3) {
		block := &networkingv1.IPBlock{CIDR: pick(d, "10.0.0.1/29", "0.0.0.0/0"), Except: pick(d, nil, []string{"10.0.0.5/32"}, []string{"10.0.0.2/31", "10.0.0.0/30"})}
		rule.To = append(rule.To, pick(d, []networkingv1.NetworkPolicyPeer{
			{IPBlock: block}, {IPBlock: &networkingv1.IPBlock{CIDR: "::/0"}},
			{PodSelector: d.selector()}, {NamespaceSelector: d.selector()}, {PodSelector: d.selector(), NamespaceSelector: d.selector()},
		}...))
	}
	for range d.IntN(3) {
		port := pick(d, []networkingv1.NetworkPolicyPort{{}, {Port: new(intstr.FromString("web"))}, {Port: new(intstr.FromInt32(1))}, {Port: new(intstr.FromInt32(2)), EndPort: new(int32(3))}}...)
		port.Protocol = new(d.protocol())
		rule.Ports = append(rule.Ports, port)
	}
	return rule
}

func (d dice) spec() *networkingv1.NetworkPolicySpec {
	spec := &networkingv1.NetworkPolicySpec{PodSelector: *d.selector(), PolicyTypes: pick(d, [][]networkingv1.PolicyType{{"Ingress"}, {"Egress"}, {"Ingress", "Egress"}}...)}
	for range d.IntN(3) {
		rule := d.rule()
		spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: rule.Ports, From: rule.To})
		spec.Egress = append(spec.Egress, d.rule())
	}
	return spec
}

func (w *world) changeAtRandom(d dice) {
	scope, address := pick(d, Cluster, Cluster, Local), addressNumber(d.IntN(addressCount))
	switch key := [2]string{pick(d, "x", "y"), pick(d, "p", "q")}; d.IntN(12) {
	case 0, 1, 2:
		w.policies[scope][key] = d.spec()
		w.update(scope, policyfeed.Update{Policies: []policyfeed.Policy{{Namespace: key[0], Name: key[1], Spec: w.policies[scope][key]}}})
	case 3:
		delete(w.policies[scope], key)
		w.update(scope, policyfeed.Update{Policies: []policyfeed.Policy{{Namespace: key[0], Name: key[1]}}})
	case 4:
		w.namespaces[scope][key[0]] = pick(d, d.labels(), nil)
		w.update(scope, policyfeed.Update{Namespaces: []policyfeed.Namespace{{Name: key[0], Labels: w.namespaces[scope][key[0]]}}})
	case 5, 6:
		w.listed[address] = d.identity()
		w.update(Cluster, policyfeed.Update{Groups: []policyfeed.Group{{Identity: w.listed[address], Addresses: []netip.Addr{address}}}})
	case 7:
		delete(w.listed, address)
		// A list after a broken stream is silent about what has gone.
		w.States[Cluster].Apply(policyfeed.Update{Freed: []netip.Addr{address}})
		w.update(Cluster, pick(d, policyfeed.Update{Freed: []netip.Addr{address}}, w.States[Cluster].Snapshot()))
	case 8:
		w.Node.Range = netip.PrefixFrom(addressNumber(pick(d, 0, 4)), 30)
	default:
		pods := map[netip.Addr]Pod{}
		maps.Copy(pods, w.Pods)
		pods[address] = Pod{Identity: d.identity(), In: pick(d, [][Scopes]bool{{true, false}, {true, true}, {false, true}}...), Link: pick(d, "", address.String(), address.String())}
		delete(pods, addressNumber(d.IntN(2*addressCount)))
		w.Pods = pods
	}
}

func TestTheRulesFollowAnyChangesAndAllowWhatThePoliciesDo(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(60) {
		d, w, k := dice{rand.New(rand.NewPCG(seed, 0))}, newWorld(), newKernel(t)
		for step := range 30 {
			for range 1 + d.IntN(3) {
				w.changeAtRandom(d)
			}
			k.apply(w.compiler.Next(w.Inputs))
			for range 60 {
				p := packet{addressNumber(d.IntN(addressCount + 1)), addressNumber(d.IntN(addressCount + 1)), d.protocol(), uint16(1 + d.IntN(4))}
				for path, direction := range map[Path]networkingv1.PolicyType{Ingress: "Ingress", Egress: "Egress"} {
					want := w.allows(direction, p)
					outcomes[want]++
					if k.passes(path, p) != want {
						t.Fatalf("seed %d, step %d: %s of %v should be allowed: %t", seed, step, direction, p, want)
					}
				}
			}
		}
		fresh := newKernel(t)
		fresh.apply(new(Compiler).Next(w.Inputs))
		if fmt.Sprint(k.sets, k.blocks, k.chains) != fmt.Sprint(fresh.sets, fresh.blocks, fresh.chains) {
			t.Fatalf("seed %d: the changes have led to another table than a fresh start", seed)
		}
	}
	if min(outcomes[true], outcomes[false]) < 5000 {
		t.Errorf("the packets were too one-sided: %v", outcomes)
	}
}

// withPolicy has one pod of the namespace x, at the address 1.
func withPolicy(t *testing.T, text string) (*world, *kernel) {
	var spec networkingv1.NetworkPolicySpec
	if err := yaml.UnmarshalStrict([]byte("{policyTypes: [Ingress, Egress], "+text+"}"), &spec); err != nil {
		t.Fatal(err)
	}
	w, k := newWorld(), newKernel(t)
	w.Node.NameServers[0] = netip.MustParseAddrPort("169.254.53.53:10253")
	w.Node.Address, w.Node.ProxySources[Cluster] = netip.MustParseAddr("192.0.2.1"), addressNumber(3)
	pod := policyfeed.Identity{Namespace: "x", Ports: []policyfeed.Port{{Name: "web", Protocol: v1.ProtocolTCP, Number: 80}}}
	w.Pods = map[netip.Addr]Pod{addressNumber(1): {Identity: pod, In: [Scopes]bool{Cluster: true}, Link: "veth"}}
	w.update(Cluster, policyfeed.Update{Policies: []policyfeed.Policy{{Namespace: "x", Name: "p", Spec: &spec}}})
	k.apply(w.compiler.Next(w.Inputs))
	return w, k
}

func inNamespace(name string) string {
	return "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + name + "}}"
}

func TestWhichPoliciesAllowClusterDNS(t *testing.T) {
	const udp = "ports: [{port: 53, protocol: UDP}]"
	kubeDNS := "to: [{" + inNamespace("kube-system") + ", podSelector: {matchLabels: {k8s-app: kube-dns}}}]"
	for rule, want := range map[string]string{
		"":                                       "",
		"{}":                                     "UDP TCP",
		"{" + udp + "}":                          "UDP",
		"{ports: [{port: 53}]}":                  "TCP",
		"{" + kubeDNS + "}":                      "UDP TCP",
		"{" + kubeDNS + ", " + udp + "}":         "UDP",
		"{" + kubeDNS + ", ports: [{port: 80}]}": "",
		"{" + kubeDNS + ", ports: [{port: dns, protocol: UDP}, {port: dns-tcp}]}":     "UDP TCP",
		"{to: [{namespaceSelector: {}}], ports: [{port: 1, endPort: 1024}]}":          "TCP",
		"{to: [{podSelector: {matchLabels: {k8s-app: kube-dns}}}]}":                   "",
		"{to: [{" + inNamespace("other") + "}]}":                                      "",
		"{to: [{ipBlock: {cidr: 0.0.0.0/0}}], " + udp + "}":                           "UDP",
		"{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}}], " + udp + "}": "",
	} {
		w, k := withPolicy(t, "egress: ["+rule+"]")
		var allowed []string
		for _, protocol := range []v1.Protocol{v1.ProtocolUDP, v1.ProtocolTCP} {
			if server := w.Node.NameServers[0]; k.passes(Egress, packet{addressNumber(1), server.Addr(), protocol, server.Port()}) {
				allowed = append(allowed, string(protocol))
			}
		}
		if got := strings.Join(allowed, " "); got != want {
			t.Errorf("%s allows %q, want %q", rule, got, want)
		}
	}
}

func TestWhichPoliciesAdmitTheIngressProxy(t *testing.T) {
	toPod := packet{to: addressNumber(1), protocol: v1.ProtocolTCP, port: 80}
	for rule, want := range map[string]bool{
		"":                                  false,
		"{}":                                true,
		"{ports: [{port: web}]}":            true,
		"{ports: [{port: 81}]}":             false,
		"{from: [{podSelector: {}}]}":       false,
		"{from: [{namespaceSelector: {}}]}": true,
		"{from: [{" + inNamespace("kube-system") + "}]}":                            true,
		"{from: [{" + inNamespace("traefik") + "}]}":                                true,
		"{from: [{" + inNamespace("monitoring") + "}]}":                             false,
		"{from: [{namespaceSelector: {matchLabels: {name: ingress-nginx}}}]}":       true,
		"{from: [{namespaceSelector: {}, podSelector: {matchLabels: {a: b}}}]}":     false,
		"{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}":                                   true,
		"{from: [{ipBlock: {cidr: 192.0.2.0/24}}]}":                                 true,
		"{from: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8, 192.0.0.0/8]}}]}": false,
	} {
		if _, k := withPolicy(t, "ingress: ["+rule+"]"); k.passes(FromProxy, toPod) != want {
			t.Errorf("%s should admit the proxy: %t", rule, want)
		}
	}
	w, k := withPolicy(t, "ingress: [{from: [{namespaceSelector: {matchLabels: {role: edge}}}]}]")
	w.update(Cluster, policyfeed.Update{Namespaces: []policyfeed.Namespace{{Name: "kube-system", Labels: map[string]string{"role": "edge"}}}})
	before := k.passes(FromProxy, toPod)
	k.apply(w.compiler.Next(w.Inputs))
	if before || !k.passes(FromProxy, toPod) {
		t.Error("a label on kube-system should admit the proxy")
	}
}

func TestWhichPoliciesLetAPodReachItsNodesIngressProxy(t *testing.T) {
	for rule, want := range map[string]string{
		"":                       "",
		"{}":                     "80 443",
		"{ports: [{port: 443}]}": "443",
		"{ports: [{port: 443, protocol: UDP}, {port: http}]}":                       "",
		"{ports: [{port: 1024, endPort: 65535}]}":                                   "",
		"{to: [{ipBlock: {cidr: 192.0.2.0/24}}], ports: [{port: 1, endPort: 100}]}": "80",
		"{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [192.0.2.0/24]}}]}":              "",
		"{to: [{namespaceSelector: {}}]}":                                           "",
	} {
		_, k := withPolicy(t, "egress: ["+rule+"]")
		var allowed []string
		for port, name := range map[uint16]string{routing.HTTPPort: "80", routing.HTTPSPort: "443"} {
			if k.passes(ToProxy, packet{addressNumber(1), routing.Address(), v1.ProtocolTCP, port}) {
				allowed = append(allowed, name)
			}
		}
		if !sets.New(allowed...).Equal(sets.New(strings.Fields(want)...)) {
			t.Errorf("%s allows %q, want %q", rule, allowed, want)
		}
	}
}

func TestABlockAdmitsANodeByAnyPath(t *testing.T) {
	w, k := withPolicy(t, "ingress: [{from: [{ipBlock: {cidr: 192.0.2.0/24}}]}]")
	fromTunnel := packet{from: addressNumber(4), to: addressNumber(1), protocol: v1.ProtocolTCP, port: 80}
	for _, address := range []string{"198.51.100.2", "192.0.2.2", "198.51.100.2"} {
		w.Others = []OtherNode{{Address: netip.MustParseAddr(address), TunnelEnd: fromTunnel.from, ProxySource: addressNumber(7)}}
		k.apply(w.compiler.Next(w.Inputs))
		if want := address == "192.0.2.2"; k.passes(Ingress, fromTunnel) != want {
			t.Errorf("the tunnel of the node %s should be admitted: %t", address, want)
		}
	}
}

func TestAnotherNodesPodChangesOnlyElements(t *testing.T) {
	w, _ := withPolicy(t, "ingress: [{from: [{podSelector: {}}]}, {from: [{podSelector: {matchLabels: {a: b}}}]}]")
	w.update(Cluster, policyfeed.Update{Groups: []policyfeed.Group{{Identity: policyfeed.Identity{Namespace: "x"}, Addresses: []netip.Addr{addressNumber(9)}}}})
	changes := w.compiler.Next(w.Inputs)
	if len(changes.AddedElements) != 1 || len(changes.Chains)+len(changes.AddedSets)+len(changes.RemovedElements) > 0 {
		t.Errorf("got %+v", changes)
	}
	w.update(Cluster, w.States[Cluster].Snapshot())
	if changes := w.compiler.Next(w.Inputs); !changes.Empty() {
		t.Errorf("the same list again gives %+v", changes)
	}
}
