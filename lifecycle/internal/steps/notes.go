package steps

import (
	"maps"
	"sync"
)

// notes are messages that actions under way leave for the worker, without waiting for it.
type notes[Key, Message comparable] struct {
	// changed must not block.
	changed  func()
	mu       sync.Mutex
	messages map[Key]Message
}

func (n *notes[Key, Message]) set(key Key, message Message) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old, present := n.messages[key]; present && old == message {
		return
	}
	if n.messages == nil {
		n.messages = map[Key]Message{}
	}
	n.messages[key] = message
	n.changed()
}

func (n *notes[Key, Message]) remove(key Key) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, present := n.messages[key]; present {
		delete(n.messages, key)
		n.changed()
	}
}

func (n *notes[Key, Message]) read() map[Key]Message {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.messages)
}
