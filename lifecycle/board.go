package lifecycle

import (
	"maps"
	"sync"

	"berth/internal/mailbox"
)

// board is where steps under way post a phrase for the worker, without waiting for it.
type board[Key comparable] struct {
	changed mailbox.Signal
	mu      sync.Mutex
	phrases map[Key]string
}

func newBoard[Key comparable](changed mailbox.Signal) *board[Key] {
	return &board[Key]{changed: changed, phrases: map[Key]string{}}
}

// set takes the phrase down if it is "".
func (b *board[Key]) set(key Key, phrase string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.phrases[key] == phrase {
		return
	}
	if b.phrases[key] = phrase; phrase == "" {
		delete(b.phrases, key)
	}
	b.changed.Notify()
}

func (b *board[Key]) read() map[Key]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.phrases)
}
