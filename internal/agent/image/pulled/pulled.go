// Package pulled remembers which images Berth pulled, as only those may be collected.
// Losing it is safe: images then stay.
package pulled

import (
	"slices"
	"sync"
	"time"

	"berth/internal/statefile"
)

// Entry is one pulled image.
type Entry struct {
	// Reference is in its full form, with registry and tag.
	Reference string    `json:"reference"`
	ID        string    `json:"id"`
	LastUsed  time.Time `json:"lastUsed"`
}

// Store is safe for concurrent use.
type Store struct {
	file    statefile.File[[]Entry]
	mu      sync.Mutex
	entries []Entry
}

// Open returns a store that works even when it also returns an error.
func Open(path string) (*Store, error) {
	s := &Store{file: statefile.File[[]Entry]{Path: path}}
	var err error
	s.entries, _, err = s.file.Load()
	return s, err
}

// Add records a pull.
func (s *Store) Add(reference, id string) error {
	if s.Touch(reference, id) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, Entry{Reference: reference, ID: id, LastUsed: time.Now()})
	return s.file.Save(s.entries)
}

// Touch notes a use and reports whether the image is in the store. It writes nothing, as it is on the path of a start.
func (s *Store) Touch(reference, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.entries, func(e Entry) bool { return e.Reference == reference && e.ID == id })
	if index >= 0 {
		s.entries[index].LastUsed = time.Now()
	}
	return index >= 0
}

// Forget drops the entries that match.
func (s *Store) Forget(match func(Entry) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.entries, match) {
		return nil
	}
	s.entries = slices.DeleteFunc(s.entries, match)
	return s.file.Save(s.entries)
}

// LeastRecentlyUsed lists the entries in that order.
func (s *Store) LeastRecentlyUsed() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(slices.Values(s.entries), func(a, b Entry) int { return a.LastUsed.Compare(b.LastUsed) })
}
