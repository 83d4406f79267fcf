package paths

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// network says which ways carry packets between two nodes.
type network struct{ direct, tunnel bool }

type end struct {
	State
	canBeDirect bool
}

func (e end) tunnelled() bool { return e.PreferTunnel || !e.canBeDirect }

// probe is what one end sees. A node takes pod traffic only by the way that it would send it.
func (e *end) probe(other end, carries network, now time.Time) {
	answers := Answers{Node: carries.direct || carries.tunnel}
	answers.Tunnel = carries.tunnel && (e.tunnelled() || e.Standby()) && (other.tunnelled() || other.Standby())
	answers.Routed = e.tunnelled() == other.tunnelled() && (e.tunnelled() && carries.tunnel || !e.tunnelled() && carries.direct)
	e.State = e.Next(Peer{CanBeDirect: e.canBeDirect, Tunnelled: e.tunnelled()}, answers, now)
}

// The network changes at random, and the two ends take their rounds in any order.
func TestTwoNodesAgreeOnAPathThatWorks(t *testing.T) {
	for seed := range uint64(500) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		ends := [2]end{{canBeDirect: true}, {canBeDirect: random.IntN(3) > 0}}
		play := func(carries network, rounds int) {
			for range rounds {
				now = now.Add(time.Second)
				first := random.IntN(2)
				ends[first].probe(ends[1-first], carries, now)
				if random.IntN(4) > 0 {
					ends[1-first].probe(ends[first], carries, now)
				}
			}
		}
		var carries network
		for range 5 {
			carries = network{direct: random.IntN(2) == 0, tunnel: random.IntN(2) == 0}
			play(carries, random.IntN(20))
		}
		play(carries, 200)
		possible := carries.tunnel || carries.direct && ends[1].canBeDirect
		for _, e := range ends {
			if works := e.misses == 0; works != possible || e.Unreachable(Peer{}, now) == possible {
				t.Fatalf("seed %d: on %+v the ends are %+v", seed, carries, ends)
			}
		}
	}
}

func TestAnOutageOfAnyLengthLeavesADirectRouteInPlace(t *testing.T) {
	for rounds := range 30 {
		ends := [2]end{{canBeDirect: true}, {canBeDirect: true}}
		for round := range rounds + 5 {
			up := round >= rounds
			ends[0].probe(ends[1], network{direct: up, tunnel: up}, time.Time{})
			ends[1].probe(ends[0], network{direct: up, tunnel: up}, time.Time{})
		}
		if ends[0].State != (State{}) || ends[1].State != (State{}) {
			t.Errorf("after %d rounds: %+v", rounds, ends)
		}
	}
}

func TestAPeerWithoutAKeyIsReportedSoonAndFirst(t *testing.T) {
	start, old := time.Unix(0, 0), Peer{Name: "old", WireGuardPort: 51890, NoKey: true}
	state := State{}.Next(old, Answers{}, start)
	if state.Unreachable(old, start.Add(reportAfter/2)) || !state.Unreachable(old, start.Add(reportAfter)) {
		t.Error("it is not reported after just the time to publish a key")
	}
	silent := Peer{Name: "far", WireGuardPort: 51890}
	for want, peers := range map[string][]Peer{"nothing is sent to node old": {silent, old}, "open UDP port 51890": {silent}} {
		if got := describe(peers, 4789).Error(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestWhenAPeerIsReported(t *testing.T) {
	start := time.Unix(0, 0)
	for name, c := range map[string]struct {
		answers Answers
		lost    bool
		after   time.Duration
		want    bool
	}{
		"its address answers":      {Answers{Node: true}, false, 10 * time.Second, true},
		"only for a moment so far": {Answers{Node: true}, false, 9 * time.Second, false},
		"it may be off":            {Answers{}, false, time.Minute, false},
		"it is silent, and alive":  {Answers{}, false, 90 * time.Second, true},
		"it is lost":               {Answers{Node: true}, true, time.Hour, false},
	} {
		peer := Peer{Lost: c.lost}
		if got := (State{}).Next(peer, c.answers, start).Unreachable(peer, start.Add(c.after)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
