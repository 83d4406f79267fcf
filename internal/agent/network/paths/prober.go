package paths

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"berth/internal/agent/network/routes"
	"berth/internal/mailbox"
)

const (
	// A path that works is probed every checkEvery, or less often in a cluster so large that each peer would get less than checkEach.
	checkEvery = 10 * time.Second
	checkEach  = 200 * time.Millisecond
	// A round on the node's own link is short at first, so that the right path is found within about two seconds.
	shortRound  = 300 * time.Millisecond
	longRound   = time.Second
	shortRounds = 10
)

// Prober keeps the State of each peer.
type Prober struct {
	// reroute is called when Choices may have changed, and report with the peers that no path leads to. Neither may block.
	reroute func()
	report  func(error)
	log     *slog.Logger
	changed mailbox.Signal

	mu    sync.Mutex
	own   netip.Prefix
	peers []Peer
	// states are by the peer's range. Those in unchecked have a route that has not been probed.
	states    map[netip.Prefix]State
	unchecked map[netip.Prefix]bool
	// reported is set once there has been a peer.
	reported bool
}

// New returns a Prober without peers.
func New(reroute func(), report func(error), log *slog.Logger) *Prober {
	return &Prober{reroute: reroute, report: report, log: log, changed: mailbox.NewSignal(), states: map[netip.Prefix]State{}, unchecked: map[netip.Prefix]bool{}}
}

// Resume starts from the ranges that an earlier run of the agent has routed through the tunnel.
func (p *Prober) Resume(tunnelled []netip.Prefix) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pods := range tunnelled {
		p.states[pods] = State{PreferTunnel: true}
	}
}

// Choices are for routes.Sync, by the peer's range.
func (p *Prober) Choices() map[netip.Prefix]routes.Choice {
	p.mu.Lock()
	defer p.mu.Unlock()
	choices := map[netip.Prefix]routes.Choice{}
	for pods, state := range p.states {
		choices[pods] = state.choice()
	}
	return choices
}

func (s State) choice() routes.Choice {
	switch {
	case s.PreferTunnel:
		return routes.Tunnel
	case s.Standby():
		return routes.DirectWithStandby
	}
	return routes.Direct
}

// SetPeers takes the routes as they are now.
func (p *Prober) SetPeers(own netip.Prefix, peers []Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, states := map[Peer]bool{}, map[netip.Prefix]State{}
	for _, peer := range p.peers {
		before[peer] = own == p.own
	}
	for _, peer := range peers {
		state := p.states[peer.Range]
		state.PreferTunnel = state.PreferTunnel && peer.CanBeDirect
		if peer.Lost {
			// Its time counts from when it is back.
			state.failingSince, state.nodeSince = time.Now(), time.Time{}
		}
		states[peer.Range] = state
		if !before[peer] {
			p.unchecked[peer.Range] = true
		}
	}
	p.own, p.peers, p.states = own, peers, states
	p.changed.Notify()
}

// Run probes until ctx ends.
func (p *Prober) Run(ctx context.Context) {
	var check <-chan time.Time
	for all, warned := false, false; ctx.Err() == nil; {
		own, due, states, count := p.due(all)
		if all || count == 0 {
			all, check = false, nil
		}
		if check == nil && count > 0 {
			check = time.After(max(checkEvery, time.Duration(count)*checkEach))
		}
		failing := func(peer Peer) bool { return states[peer.Range].misses > 0 }
		var answers []Answers
		var err error
		if len(due) > 0 {
			answers, err = ping(own, due, failing, roundTime(due, states))
		}
		if err != nil && !warned {
			p.log.Warn("cannot probe the paths to the other nodes", "error", err)
			warned = true
		}
		if p.note(due, answers) && err == nil {
			p.changed.Notify()
		}
		select {
		case <-ctx.Done():
		case <-p.changed:
		case <-check:
			all = true
		}
	}
}

func roundTime(due []Peer, states map[netip.Prefix]State) time.Duration {
	if slices.ContainsFunc(due, func(peer Peer) bool { return peer.CanBeDirect && !peer.Lost && states[peer.Range].misses < shortRounds }) {
		return shortRound
	}
	return longRound
}

// due returns the peers to probe now with their states, and how many there are in all.
func (p *Prober) due(all bool) (own netip.Prefix, due []Peer, states map[netip.Prefix]State, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	states = map[netip.Prefix]State{}
	for _, peer := range p.peers {
		if state := p.states[peer.Range]; all || p.unchecked[peer.Range] || state.misses > 0 && !peer.Lost {
			due, states[peer.Range] = append(due, peer), state
		}
	}
	clear(p.unchecked)
	return p.own, due, states, len(p.peers)
}

// note takes in a round, and reports whether another should follow at once.
func (p *Prober) note(probed []Peer, answers []Answers) (failing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for i, answer := range answers {
		peer := probed[i]
		before, known := p.states[peer.Range]
		// An answer says nothing of a route that has changed meanwhile.
		if !known || p.unchecked[peer.Range] {
			continue
		}
		after := before.Next(peer, answer, now)
		p.states[peer.Range] = after
		if after.PreferTunnel && !before.PreferTunnel {
			p.log.Info("using VXLAN to a node, as pod traffic does not get there directly", "peer", peer.Name)
		}
		if peer.CanBeDirect && after.choice() != before.choice() {
			p.reroute()
		}
	}
	var unreachable []Peer
	for _, peer := range p.peers {
		state := p.states[peer.Range]
		failing = failing || state.misses > 0 && !peer.Lost
		if state.Unreachable(peer, now) {
			unreachable = append(unreachable, peer)
		}
	}
	if len(p.peers) > 0 || p.reported {
		p.report(describe(unreachable, routes.TunnelPort))
		p.reported = true
	}
	return failing
}
