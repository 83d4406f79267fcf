package ingress

import (
	"cmp"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"berth/internal/helper/routing"
)

// ejectFor is how long an endpoint that took no connection is passed over. Its node may be lost while no control plane says so.
const ejectFor = 10 * time.Second

type service struct {
	*routing.Service
	backends []*backend
}

// backend is a Service's port.
type backend struct {
	routing.Port
	endpoints []*endpoint
	turn      atomic.Uint32
	// failure is that of the last request, or nil.
	failure atomic.Pointer[string]
}

type endpoint struct {
	address string
	idle    idleConns
	// ejectedAt is nil for one that took its last connection.
	ejectedAt atomic.Pointer[time.Time]
}

// newService keeps what is known of the endpoints of an earlier version, which may be nil.
func newService(described *routing.Service, earlier *service) *service {
	known := map[netip.AddrPort]*endpoint{}
	if earlier != nil {
		for _, b := range earlier.backends {
			for i, address := range b.Endpoints {
				known[address] = b.endpoints[i]
			}
		}
	}
	s := &service{Service: described}
	for _, port := range described.Ports {
		b := &backend{Port: port}
		for _, address := range port.Endpoints {
			if known[address] == nil {
				known[address] = &endpoint{address: address.String()}
			}
			b.endpoints = append(b.endpoints, known[address])
		}
		s.backends = append(s.backends, b)
	}
	return s
}

func (s *service) backendFor(port string) *backend {
	for _, b := range s.backends {
		if b.IsNamedBy(port) {
			return b
		}
	}
	return nil
}

// pick takes the endpoints in turn, and an ejected one only if all are. The backend must have one that has not been tried.
func (b *backend) pick(tried []*endpoint) (chosen *endpoint) {
	count := len(b.endpoints)
	first := int(b.turn.Add(1) % uint32(count))
	for i := range count {
		switch next := b.endpoints[(first+i)%count]; {
		case slices.Contains(tried, next):
		case !next.isEjected():
			return next
		case chosen == nil:
			chosen = next
		}
	}
	return cmp.Or(chosen, b.endpoints[first])
}

// isEjected lets one request through when the time is over, and holds the others back until that has told more.
func (e *endpoint) isEjected() bool {
	since := e.ejectedAt.Load()
	return since != nil && (time.Since(*since) < ejectFor || !e.ejectedAt.CompareAndSwap(since, new(time.Now())))
}

func (e *endpoint) eject() { e.ejectedAt.Store(new(time.Now())) }

func (b *backend) noteSuccess(e *endpoint) {
	if e.ejectedAt.Load() != nil || b.failure.Load() != nil {
		e.ejectedAt.Store(nil)
		b.failure.Store(nil)
	}
}
