package faults

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"berth/test/faults/history"
)

// round is one or two faults that overlap.
type round []blow

// blow is one fault, with every choice made.
type blow struct {
	fault
	node int
	// after is the time before it, and hold that between the round's last blow and its repairs.
	after, hold time.Duration
	// dice make the choices within the fault.
	dice uint64
}

// dealer makes rounds from nothing but its seed. It deals the faults like cards, so each comes up before any comes twice.
type dealer struct {
	random *rand.Rand
	faults []fault
	// pace is the longest time before a blow, and a third of the longest hold.
	pace time.Duration
	deck []fault
	// dealtAll is set once each fault has come up.
	dealtAll bool
}

func (d *dealer) deal() (r round) {
	upTo := func(most time.Duration) time.Duration { return time.Duration(d.random.Int64N(int64(most))) }
	if len(d.deck) == 0 {
		d.deck = slices.Clone(d.faults)
		d.random.Shuffle(len(d.deck), func(i, j int) { d.deck[i], d.deck[j] = d.deck[j], d.deck[i] })
	}
	// Two faults on one node reach more of the agent than two on different ones.
	for node := d.random.IntN(3); len(d.deck) > 0 && r.admits(d.deck[0]); d.deck = d.deck[1:] {
		b := blow{fault: d.deck[0], node: node, after: upTo(d.pace), hold: d.deck[0].lasts + upTo(3*d.pace), dice: d.random.Uint64()}
		if b.dockerOnly {
			b.node = dockerNode
		}
		r = append(r, b)
	}
	d.dealtAll = d.dealtAll || len(d.deck) == 0
	return r
}

func (r round) admits(f fault) bool {
	return len(r) == 0 || len(r) == 1 && r[0].part != f.part && !r[0].alone && !f.alone
}

func (r round) hold() time.Duration {
	return slices.MaxFunc(r, func(a, b blow) int { return cmp.Compare(a.hold, b.hold) }).hold
}

// play sleeps to pick the moments of faults, and waits for nothing by that.
func (c *cluster) play(r round) {
	var struck []*strike
	for _, b := range r {
		time.Sleep(b.after)
		s := &strike{cluster: c, part: b.part, node: c.nodes[b.node], dice: rand.New(rand.NewPCG(b.dice, 0))}
		s.noted = history.Fault{Kind: b.kind, Effects: b.effects, From: time.Now()}
		if b.part != partEtcd && b.part != partPlane {
			s.noted.Node = s.node.Name
		}
		s.repair = b.inject(s)
		if s.repair != nil {
			struck = append(struck, s)
		}
	}
	// A repair that fails ends the run, and the report must have its fault.
	defer c.record.add(func(h *history.History) {
		for _, s := range struck {
			s.noted.To = cmp.Or(s.noted.To, time.Now())
			h.Faults = append(h.Faults, s.noted)
		}
	})
	time.Sleep(r.hold())
	for _, s := range slices.SortedFunc(slices.Values(struck), func(a, b *strike) int { return cmp.Compare(a.part, b.part) }) {
		s.repair()
		s.noted.To = cmp.Or(s.noted.To, time.Now())
	}
}
