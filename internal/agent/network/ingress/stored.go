package ingress

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"berth/internal/statefile"
	"berth/internal/statefile/journal"
)

// stored keeps a cluster's Ingresses on the disk, so that a change of one is a write of one. Each is a Served under NODE/NAMESPACE/NAME. It is a stored format.
type stored struct {
	file     journal.File
	node     string
	revision uint64
	written  map[string]Served
}

// Forget removes what a Cluster has stored.
func Forget(statePath string) error { return statefile.Remove(statePath) }

func (s *stored) nameOf(one Served) string {
	return s.node + "/" + one.Ingress.Namespace + "/" + one.Ingress.Name
}

// load returns nothing of a damaged file, as a later line may have protected a site. It passes over those of a node of another name.
func (s *stored) load() (all []Served, err error) {
	sum, _, err := journal.Read(s.file.Path)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(sum.Set)) {
		var one Served
		if err := json.Unmarshal(sum.Set[name], &one); err != nil {
			return nil, fmt.Errorf("reading %s in %s: %w", name, s.file.Path, err)
		}
		if one.Ingress != nil && name == s.nameOf(one) {
			all = append(all, one)
		}
	}
	return all, nil
}

// save leaves no file if there are none, or if it fails.
func (s *stored) save(all []Served) (err error) {
	if len(all) == 0 {
		return Forget(s.file.Path)
	}
	defer func() {
		if err != nil {
			// One that cannot be removed either is as old as the disk's fault.
			_ = Forget(s.file.Path)
		}
	}()
	write, before := s.file.Append, s.written
	if s.file.NeedsRewrite() {
		write, before = s.file.Rewrite, nil
	}
	s.revision++
	s.written = map[string]Served{}
	change := journal.Change{Revision: s.revision, Set: map[string]json.RawMessage{}}
	for _, one := range all {
		name := s.nameOf(one)
		s.written[name] = one
		if reflect.DeepEqual(one, before[name]) {
			continue
		}
		change.Set[name], err = json.Marshal(one)
		if err != nil {
			return fmt.Errorf("encoding the Ingress %s: %w", name, err)
		}
	}
	for name := range before {
		if s.written[name].Ingress == nil {
			change.Deleted = append(change.Deleted, name)
		}
	}
	return write(change)
}
