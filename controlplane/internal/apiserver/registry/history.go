package registry

import (
	"sync"
	"time"

	"k8s.io/apiserver/pkg/storage/cacher"
)

// The library's watch cache keeps between these numbers of events, whatever their size, and drops one only for another.
const (
	fewestEventsKept = 100
	mostEventsKept   = 100 << 10
)

// historyMeter works out how many bytes of events a watch cache holds, which the library does not tell.
type historyMeter struct {
	mu       sync.Mutex
	events   []meteredEvent
	capacity int
	bytes    int
	// unchecked is how many bytes have come since add last asked for a check.
	unchecked int
}

type meteredEvent struct {
	at    time.Time
	bytes int
}

// add reports whether it is time to compare the history with its budget.
func (m *historyMeter) add(bytes int, now time.Time) (checkDue bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = max(m.capacity, fewestEventsKept)
	// A full history doubles while all of it is recent, and halves once less than a quarter is.
	if len(m.events) == m.capacity {
		recent := func(i int) bool { return now.Sub(m.events[i].at) < cacher.DefaultEventFreshDuration }
		if recent(0) {
			m.capacity = min(2*m.capacity, mostEventsKept)
		} else if !recent(m.capacity - m.capacity/4) {
			m.capacity = max(m.capacity/2, fewestEventsKept)
		}
	}
	m.events = append(m.events, meteredEvent{now, bytes})
	m.bytes += bytes
	for len(m.events) > m.capacity {
		m.bytes -= m.events[0].bytes
		m.events = m.events[1:]
	}
	m.unchecked += bytes
	if m.unchecked < baseHistoryBytes/4 || m.bytes <= baseHistoryBytes {
		return false
	}
	m.unchecked = 0
	return true
}

func (m *historyMeter) held() (bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bytes
}

const (
	baseHistoryBytes = 16 << 20
	// historyBytesPerObject covers the versions that a pod has on its way to Ready.
	historyBytesPerObject = 32 << 10
)

// historyBudget grows with what the cache has to hold anyway, so that filling a new one costs less than the writes that have called for it.
func historyBudget(objects, bytes int) int {
	return baseHistoryBytes + 2*bytes + objects*historyBytesPerObject
}
