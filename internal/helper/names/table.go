package names

import (
	"bufio"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"sync"
)

// Table is the helper's copy of the journal. It is safe for concurrent use.
type Table struct {
	folder *os.Root
	view   View
	// behind has the Services whose names this one lacks. It may be nil.
	behind *Table

	mu sync.Mutex
	// file stays open, so that its successor cannot get its inode number.
	file     *os.File
	identity fs.FileInfo
	offset   int64
	services map[Key]*Service
}

// NewTable follows a journal in a folder. behind, which may be nil, answers for the names that the journal lacks.
func NewTable(folder *os.Root, view View, behind *Table) *Table {
	return &Table{folder: folder, view: view, behind: behind}
}

// Refresh takes in what the agent has written since the last call. It costs one system call if that is nothing,
// so each question can call it, and no answer is older than the journal. After a failure the table stays as it was.
func (t *Table) Refresh() {
	if t.behind != nil {
		t.behind.Refresh()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	info, err := t.folder.Stat(t.view.JournalName())
	if err != nil {
		return
	}
	if t.file == nil || !os.SameFile(info, t.identity) {
		info, err = t.reopen()
	}
	if err != nil || info.Size() == t.offset {
		return
	}
	for lines := bufio.NewReader(io.NewSectionReader(t.file, t.offset, info.Size()-t.offset)); ; {
		// A line without its newline is still being written.
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		t.offset += int64(len(line))
		service := &Service{}
		if json.Unmarshal(line, service) != nil {
			continue
		}
		t.services[service.Key] = service
		if service.Deleted {
			delete(t.services, service.Key)
		}
	}
}

//nolint:wrapcheck // Nobody is told of these errors.
func (t *Table) reopen() (fs.FileInfo, error) {
	file, err := t.folder.Open(t.view.JournalName())
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if t.file != nil {
		_ = t.file.Close()
	}
	t.file, t.identity, t.offset, t.services = file, info, 0, map[Key]*Service{}
	return info, nil
}

// Known reports whether the agent has ever listed the Services. Until then, a missing name proves nothing.
func (t *Table) Known() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.file != nil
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
