package join

import "sync"

// holders remembers which key holds each name, for a store to which no other server writes. A nil one remembers nothing.
type holders struct {
	mu   sync.Mutex
	keys map[string]string
	// changes counts the writes that have begun, and unsettled those of each name that may still take effect.
	changes   int
	unsettled map[string]int
}

func newHolders() *holders { return &holders{keys: map[string]string{}, unsettled: map[string]int{}} }

func (h *holders) lookUp(node string, read func() (key string, err error)) (string, error) {
	if h == nil {
		return read()
	}
	h.mu.Lock()
	key, known := h.keys[node]
	before := h.changes
	settled := h.unsettled[node] == 0
	h.mu.Unlock()
	if known {
		return key, nil
	}
	key, err := read()
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && settled && h.changes == before {
		h.keys[node] = key
	}
	return key, err
}

// change runs a write. After one that got no answer, the name is always read from the store.
func (h *holders) change(node string, write func() (saved bool, err error)) (bool, error) {
	if h == nil {
		return write()
	}
	h.mu.Lock()
	delete(h.keys, node)
	h.changes++
	h.unsettled[node]++
	h.mu.Unlock()
	saved, err := write()
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.unsettled[node]--
	}
	return saved, err
}
