// Package shares keeps one client from using up what the helper has for all.
package shares

import (
	"context"
	"net/netip"
	"sync"
)

// Shares divides a number of slots among clients. One gets another only while it holds less than a third of those that are free.
// So a client on its own gets a quarter of all, and however many are greedy, some are left for one that holds none.
type Shares struct {
	mu   sync.Mutex
	free int
	held map[netip.Addr]int
	// idle is closed when the last slot is released. It is nil while nobody waits for that.
	idle chan struct{}
}

// New returns Shares of which all slots are free.
func New(slots int) *Shares { return &Shares{free: slots, held: map[netip.Addr]int{}} }

// Take reports whether the client has got a slot.
func (s *Shares) Take(client netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if 3*s.held[client] >= s.free {
		return false
	}
	s.held[client]++
	s.free--
	return true
}

// Release undoes a Take that has succeeded.
func (s *Shares) Release(client netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free++
	s.held[client]--
	if s.held[client] == 0 {
		delete(s.held, client)
	}
	if len(s.held) == 0 && s.idle != nil {
		close(s.idle)
		s.idle = nil
	}
}

// AwaitIdle returns when no slot is held, or ctx ends.
func (s *Shares) AwaitIdle(ctx context.Context) {
	s.mu.Lock()
	if len(s.held) == 0 {
		s.mu.Unlock()
		return
	}
	if s.idle == nil {
		s.idle = make(chan struct{})
	}
	idle := s.idle
	s.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	}
}
