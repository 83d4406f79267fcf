package shares

import (
	"math/rand/v2"
	"net/netip"
	"testing"
)

func TestGreedyClientsLeaveASlotForOneThatHasNone(t *testing.T) {
	const slots = 512
	for seed := range uint64(20) {
		random, s := rand.New(rand.NewPCG(seed, 0)), New(slots)
		greedy := 1 + random.IntN(16)
		var taken []netip.Addr
		for range 20 * slots {
			if client := netip.AddrFrom4([4]byte{10, 0, 0, byte(random.IntN(greedy))}); s.Take(client) {
				taken = append(taken, client)
			}
		}
		if !s.Take(netip.MustParseAddr("10.0.1.1")) || len(taken) < slots/4 {
			t.Errorf("seed %d: %d clients hold %d slots", seed, greedy, len(taken))
		}
		for _, client := range taken {
			s.Release(client)
		}
		if s.free != slots-1 || len(s.held) != 1 {
			t.Errorf("seed %d: %d slots are free, and %d clients remembered", seed, s.free, len(s.held))
		}
	}
}
