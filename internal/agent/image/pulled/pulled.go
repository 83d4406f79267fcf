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

// Ledger is safe for concurrent use.
type Ledger struct {
	file    statefile.File[[]Entry]
	mu      sync.Mutex
	entries []Entry
}

// Open returns a ledger that works even when it also returns an error.
func Open(path string) (*Ledger, error) {
	l := &Ledger{file: statefile.File[[]Entry]{Path: path}}
	var err error
	l.entries, _, err = l.file.Load()
	return l, err
}

// Add records a pull.
func (l *Ledger) Add(reference, id string) error {
	if l.Touch(reference, id) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, Entry{Reference: reference, ID: id, LastUsed: time.Now()})
	return l.file.Save(l.entries)
}

// Touch notes a use and reports whether the image is in the ledger. It writes nothing, as it is on the path of a start.
func (l *Ledger) Touch(reference, id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := slices.IndexFunc(l.entries, func(e Entry) bool { return e.Reference == reference && e.ID == id })
	if index >= 0 {
		l.entries[index].LastUsed = time.Now()
	}
	return index >= 0
}

// Forget drops the entries that match.
func (l *Ledger) Forget(match func(Entry) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.entries, match) {
		return nil
	}
	l.entries = slices.DeleteFunc(l.entries, match)
	return l.file.Save(l.entries)
}

// LeastRecentlyUsed lists the entries in that order.
func (l *Ledger) LeastRecentlyUsed() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.entries), func(a, b Entry) int { return a.LastUsed.Compare(b.LastUsed) })
}
