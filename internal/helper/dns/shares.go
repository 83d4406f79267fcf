package dns

import (
	"net/netip"
	"sync"
)

// shares divides a number of slots among clients. One gets another only while it holds less than a third of those that are free.
// So a client on its own gets a quarter of all, and however many are greedy, some are left for one that holds none.
type shares struct {
	mu   sync.Mutex
	free int
	held map[netip.Addr]int
}

func newShares(slots int) *shares { return &shares{free: slots, held: map[netip.Addr]int{}} }

func (s *shares) take(client netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if 3*s.held[client] >= s.free {
		return false
	}
	s.held[client]++
	s.free--
	return true
}

func (s *shares) release(client netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free++
	s.held[client]--
	if s.held[client] == 0 {
		delete(s.held, client)
	}
}
