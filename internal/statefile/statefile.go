// Package statefile stores versioned JSON files that are replaced atomically.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

type envelope struct {
	Version int `json:"version"`
	// Checksum catches damage that is still JSON, such as one wrong digit of a deadline. Who edits a file removes it.
	Checksum *uint32         `json:"crc32"`
	Data     json.RawMessage `json:"data"`
}

// Migration turns the data of one format version into that of the next.
type Migration func(data json.RawMessage) (json.RawMessage, error)

// Unchanged is the Migration to a version that only allows more. An earlier release then refuses the file by its version.
func Unchanged(data json.RawMessage) (json.RawMessage, error) { return data, nil }

// File is the place of one value of type T. It has a single writer.
type File[T any] struct {
	Path string
	// Migrations lead from version 1 to the file's current one. A change of T that an older file cannot satisfy appends one.
	Migrations []Migration
}

// Version is the format version that Save writes. Each file has its own.
func (f File[T]) Version() int { return 1 + len(f.Migrations) }

// Load reads the value, and migrates it in memory. A missing file is not an error: found is false.
func (f File[T]) Load() (value T, found bool, err error) {
	raw, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, fmt.Errorf("loading stored state: %w", err)
	}
	data, err := f.currentData(raw)
	if err != nil {
		return value, false, err
	}
	var decoded T
	if err := json.Unmarshal(data, &decoded); err != nil {
		return value, false, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	return decoded, true, nil
}

// currentData takes the data out of its envelope, in the current version.
func (f File[T]) currentData(raw []byte) (json.RawMessage, error) {
	var stored envelope
	if err := json.Unmarshal(raw, &stored); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	if stored.Version < 1 || stored.Version > f.Version() {
		return nil, fmt.Errorf("%s has format version %d, and this program reads up to version %d", f.Path, stored.Version, f.Version())
	}
	if stored.Checksum != nil && *stored.Checksum != crc32.ChecksumIEEE(stored.Data) {
		return nil, fmt.Errorf("%s is damaged: its data does not match its crc32; if you have edited it, remove that key", f.Path)
	}
	data := stored.Data
	for version := stored.Version; version < f.Version(); version++ {
		migrated, err := f.Migrations[version-1](data)
		if err != nil {
			return nil, fmt.Errorf("migrating %s from format version %d: %w", f.Path, version, err)
		}
		data = migrated
	}
	return data, nil
}

// Save replaces the value. It survives a crash of the program; call Sync to survive one of the machine.
func (f File[T]) Save(value T) error { return f.save(value, false) }

// SaveDurably is Save for a value of which a power cut must leave the old or the new version.
func (f File[T]) SaveDurably(value T) error { return f.save(value, true) }

func (f File[T]) save(value T, durably bool) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", f.Path, err)
	}
	return f.saveEncoded(data, durably)
}

func (f File[T]) saveEncoded(data []byte, durably bool) error {
	// Marshalling the envelope would scan the data a second time.
	content := fmt.Appendf(nil, `{"version":%d,"crc32":%d,"data":%s}`, f.Version(), crc32.ChecksumIEEE(data), data)
	return replace(f.Path, content, durably)
}

// Sync flushes the last Save to the disk.
func (f File[T]) Sync() error { return errors.Join(Flush(f.Path), Flush(filepath.Dir(f.Path))) }

// Remove deletes the value. A missing file is a success.
func (f File[T]) Remove() error { return Remove(f.Path) }
