package statefile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxInlineBytes is about what a file of its own would take of the disk.
const maxInlineBytes = 4 << 10

// Part is a value within a File. In JSON it is the value itself, or the name of a file in the File's Parts.
type Part[T any] struct {
	Value T
	name  string
}

// MarshalJSON implements json.Marshaler.
//
//nolint:wrapcheck // The File's own encoding wraps it.
func (p Part[T]) MarshalJSON() ([]byte, error) {
	if p.name != "" {
		return json.Marshal(p.name)
	}
	return json.Marshal(p.Value)
}

// UnmarshalJSON implements json.Unmarshaler. T itself must not be a string.
//
//nolint:wrapcheck // The File's own decoding wraps it.
func (p *Part[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &p.name)
	}
	return json.Unmarshal(data, &p.Value)
}

// Parts keeps the large values of a File in files of their own, so that a save writes only those that have changed.
// K identifies a value's contents. A save is: Store for each value, Flush, saving the File durably, and Prune.
type Parts[K comparable] struct {
	dir string
	// saved and next have the names of the last save and of this one, with "" for a value that is small.
	saved, next map[K]string
	unflushed   []string
}

// PartsOf returns the parts of the File at a path.
func PartsOf[K comparable](path string) *Parts[K] {
	return &Parts[K]{dir: partsDir(path), saved: map[K]string{}, next: map[K]string{}}
}

func partsDir(path string) string { return strings.TrimSuffix(path, ".json") + ".parts" }

// Store writes a large value, unless an earlier save has.
func Store[K comparable, T any](parts *Parts[K], key K, value T) (Part[T], error) {
	name, known := parts.saved[key]
	if known && name != "" {
		_, err := os.Stat(filepath.Join(parts.dir, name))
		known = err == nil
	}
	if !known {
		data, err := json.Marshal(value)
		if err != nil {
			return Part[T]{}, fmt.Errorf("encoding a part of %s: %w", parts.dir, err)
		}
		name = ""
		if len(data) > maxInlineBytes {
			name = rand.Text() + ".json"
			if err := (File[T]{Path: filepath.Join(parts.dir, name)}).saveEncoded(data, false); err != nil {
				return Part[T]{}, err
			}
			parts.unflushed = append(parts.unflushed, name)
		}
	}
	parts.saved[key] = name
	parts.next[key] = name
	return Part[T]{Value: value, name: name}, nil
}

// Load returns a part's value.
func Load[K comparable, T any](parts *Parts[K], part Part[T]) (T, error) {
	if part.name == "" {
		return part.Value, nil
	}
	path := filepath.Join(parts.dir, filepath.Base(part.name))
	value, found, err := File[T]{Path: path}.Load()
	if err == nil && !found {
		err = fmt.Errorf("%s is missing", path)
	}
	return value, err
}

// Flush writes the new parts to the disk.
func (p *Parts[K]) Flush() error {
	if len(p.unflushed) == 0 {
		return nil
	}
	// The first two are the folder, and its own entry.
	for _, name := range append([]string{".", ".."}, p.unflushed...) {
		// One that has been deleted is written again at the next save.
		if err := Flush(filepath.Join(p.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	p.unflushed = nil
	return nil
}

// Prune deletes the parts that have not been stored since it was last called. What it cannot delete, the next call does.
func (p *Parts[K]) Prune() {
	p.saved, p.next = p.next, map[K]string{}
	used := map[string]bool{}
	for _, name := range p.saved {
		used[name] = true
	}
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		if !used[entry.Name()] {
			_ = os.Remove(filepath.Join(p.dir, entry.Name()))
		}
	}
	// This fails unless it is empty.
	_ = os.Remove(p.dir)
}

// RemoveWithParts deletes the File at a path, and its parts.
func RemoveWithParts(path string) error {
	if err := Remove(path); err != nil {
		return err
	}
	if err := os.RemoveAll(partsDir(path)); err != nil {
		return fmt.Errorf("deleting stored state: %w", err)
	}
	return nil
}
