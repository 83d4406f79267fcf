package policies

import (
	"errors"
	"fmt"
	"net/netip"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/policyrules"
	"berth/internal/agent/network/routes"
)

// work is what a round does outside the lock.
type work struct {
	// With unknown set the tables stay as they are, and without wanted they go.
	unknown error
	wanted  bool
	// anew means that changes lead from an empty table.
	anew    bool
	changes policyrules.Changes
	source  proxySource
	// record is nil if the stored one still holds.
	record *runRecord
	bridge bridgePorts
	// isolatedLinks are the routed ones of isolated pods, and freed the addresses of pods that have gone.
	isolatedLinks []string
	freed         []netip.Addr
}

// plan returns no round before the sources have been heard.
func (e *Enforcer) plan() (*round, work) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.desired == nil {
		return nil, work{}
	}
	current := e.next
	e.next = newRound()
	w := work{unknown: e.whyUnknown(), freed: e.pods.freed}
	e.pods.freed = nil
	if w.unknown == nil && e.hasPolicies() {
		e.pods.adopt(e.Network, e.desired)
		e.warnOfUnfenced()
		if e.states[policyrules.Cluster].HasPolicies() && e.place.Own.IsValid() && e.place.Pods.IsValid() && e.Network.BuiltIn() {
			w.source = proxySource{own: e.place.Own, pods: e.place.Pods}
		}
		w.wanted = w.source.own.IsValid() || e.pods.anyFenceable()
	}
	w.anew = !e.tables.written || w.source != e.tables.source
	if w.anew || !w.wanted {
		e.compiler = policyrules.Compiler{}
	}
	if w.wanted {
		w.changes = e.compiler.Next(e.inputs())
		e.planPods(&w)
	}
	return current, w
}

// whyUnknown says which policies the tables may have that the node has lost track of, or is nil. It needs the lock.
func (e *Enforcer) whyUnknown() error {
	if e.unknown != nil {
		return fmt.Errorf("the cluster's NetworkPolicies are not known, as %w", e.unknown)
	}
	if e.hadLocal && e.desired != nil {
		for _, name := range []string{desired.SourceFile, desired.SourceHTTP} {
			if source, lacking := e.desired.NotSynced[name]; lacking && source.State == desired.SourceUnknown && !e.states[policyrules.Local].HasPolicies() {
				return errors.New("the manifests' NetworkPolicies are not known, as " + source.Reason)
			}
		}
		e.hadLocal = false
	}
	return nil
}

func (e *Enforcer) inputs() policyrules.Inputs {
	in := policyrules.Inputs{States: e.states, Pods: e.pods.forRules(), Node: policyrules.Node{Range: e.place.Own, NameServers: e.NameServers}}
	// An address that cannot be read is in no block.
	in.Node.Address, _ = netip.ParseAddr(e.NodeIP())
	in.Node.ProxySources[policyrules.Cluster] = proxyAddress(e.place.Own)
	in.Node.ProxySources[policyrules.Local] = proxyAddress(e.LocalPods)
	for _, other := range e.place.Others {
		in.Others = append(in.Others, policyrules.OtherNode{Address: other.Address, TunnelEnd: routes.TunnelEnd(other.Range), ProxySource: proxyAddress(other.Range)})
	}
	return in
}

func (e *Enforcer) planPods(w *work) {
	all := e.pods.sorted()
	for _, p := range all {
		isolated := e.compiler.Isolates(p.Address)
		switch {
		case p.Port == "":
		case p.Bridged:
			w.bridge.ports = append(w.bridge.ports, p.Link)
			w.bridge.routed = w.bridge.routed || isolated
		case isolated && !p.withoutIPv6:
			p.withoutIPv6 = true
			w.isolatedLinks = append(w.isolatedLinks, p.Port)
		}
	}
	now := scopes{Cluster: e.states[policyrules.Cluster].HasPolicies(), Local: e.states[policyrules.Local].HasPolicies()}
	if w.anew || e.pods.unsaved || now != e.tables.scopes {
		e.pods.unsaved = false
		w.record = &runRecord{Scopes: now}
		for _, p := range all {
			w.record.Pods = append(w.record.Pods, *p)
		}
	}
}
