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
	// Docker is set for an image that was copied from the machine's Docker.
	Docker DockerOrigin `json:"docker,omitzero"`
}

// DockerOrigin is what Docker last said of the image that a copy was made from. It counts while Docker is stopped.
type DockerOrigin struct {
	// ID is Docker's own.
	ID    string `json:"id"`
	Built bool   `json:"built,omitempty"`
	// Superseded means that in Docker the name has gone, or leads to another image.
	Superseded bool `json:"superseded,omitempty"`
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

// Put records an image in place of all others of its reference.
func (s *Store) Put(entry Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(slices.DeleteFunc(s.entries, func(e Entry) bool { return e.Reference == entry.Reference }), entry)
	return s.file.Save(s.entries)
}

// UpdateOrigin takes what Docker now has under the name of a copy, which is zero for nothing. It writes only a change.
func (s *Store) UpdateOrigin(reference string, present DockerOrigin) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.entries, func(e Entry) bool { return e.Reference == reference })
	if index < 0 {
		return nil
	}
	origin := &s.entries[index].Docker
	if present.ID != origin.ID {
		present = DockerOrigin{ID: origin.ID, Built: origin.Built, Superseded: true}
	}
	if present == *origin {
		return nil
	}
	*origin = present
	return s.file.Save(s.entries)
}

// Get finds what Put has recorded.
func (s *Store) Get(reference string) (entry Entry, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	index := slices.IndexFunc(s.entries, func(e Entry) bool { return e.Reference == reference })
	if index < 0 {
		return Entry{}, false
	}
	return s.entries[index], true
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
