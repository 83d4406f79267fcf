package names

import (
	"os"
	"sync"

	"berth/internal/helper/journal"
)

// Table is the helper's copy of the journal. It is safe for concurrent use.
type Table struct {
	// behind has the Services whose names this one lacks. It may be nil.
	behind *Table

	mu       sync.Mutex
	journal  journal.Reader[Service]
	services map[Key]*Service
}

// NewTable follows a journal in a folder. behind, which may be nil, answers for the names that the journal lacks.
func NewTable(folder *os.Root, view View, behind *Table) *Table {
	return &Table{journal: journal.Reader[Service]{Folder: folder, Name: view.JournalName()}, behind: behind}
}

// Refresh takes in what the agent has written since the last call. It costs one system call if that is nothing,
// so each question can call it, and no answer is older than the journal. After a failure the table stays as it was.
func (t *Table) Refresh() {
	if t.behind != nil {
		t.behind.Refresh()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.journal.Read(func() { t.services = map[Key]*Service{} }, func(service *Service) {
		t.services[service.Key] = service
		if service.Deleted {
			delete(t.services, service.Key)
		}
	})
}

// Known reports whether the agent has ever listed the Services. Until then, a missing name proves nothing.
func (t *Table) Known() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.journal.Found()
}

// Lookup returns a Service, which must not be changed, or nil.
func (t *Table) Lookup(key Key) *Service {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.services[key] == nil && t.behind != nil {
		return t.behind.Lookup(key)
	}
	return t.services[key]
}

// Select returns the Services for which keep is true, in no order.
func (t *Table) Select(keep func(*Service) bool) (selected []*Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, service := range t.services {
		if keep(service) {
			selected = append(selected, service)
		}
	}
	if t.behind == nil {
		return selected
	}
	return append(selected, t.behind.Select(func(service *Service) bool { return t.services[service.Key] == nil && keep(service) })...)
}
