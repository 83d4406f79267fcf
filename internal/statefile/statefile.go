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

// version is the format of every state file. A change to a stored type that an older file
// cannot satisfy needs a new version and a migration in Load.
const version = 1

type envelope struct {
	Version int `json:"version"`
	// Checksum catches damage that is still JSON, such as one wrong digit of a deadline. Who edits a file removes it.
	Checksum *uint32         `json:"crc32"`
	Data     json.RawMessage `json:"data"`
}

// File is the place of one value of type T. It has a single writer.
type File[T any] struct {
	Path string
}

// Load reads the value. A missing file is not an error: found is false.
func (f File[T]) Load() (value T, found bool, err error) {
	raw, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	var stored envelope
	if err := json.Unmarshal(raw, &stored); err != nil {
		return value, false, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	if stored.Version != version {
		return value, false, fmt.Errorf("%s has format version %d, and this program reads version %d", f.Path, stored.Version, version)
	}
	if stored.Checksum != nil && *stored.Checksum != crc32.ChecksumIEEE(stored.Data) {
		return value, false, fmt.Errorf("%s is damaged: its data does not match its crc32; if you have edited it, remove that key", f.Path)
	}
	var decoded T
	if err := json.Unmarshal(stored.Data, &decoded); err != nil {
		return value, false, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	return decoded, true, nil
}

// Save replaces the value. It survives a crash of the program; call Sync to survive one of the machine.
func (f File[T]) Save(value T) error { return f.save(value, false) }

// SaveDurably is Save for a value of which a power cut must leave the old or the new version.
func (f File[T]) SaveDurably(value T) error { return f.save(value, true) }

func (f File[T]) save(value T, durably bool) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	// Marshalling the envelope would scan the data a second time.
	return replace(f.Path, fmt.Appendf(nil, `{"version":%d,"crc32":%d,"data":%s}`, version, crc32.ChecksumIEEE(data), data), durably)
}

// Write replaces a file of another format, durably and for root's eyes only.
func Write(path string, content []byte) error { return replace(path, content, true) }

func replace(path string, content []byte, durably bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	err := os.WriteFile(draft(path), content, 0o600)
	if err == nil && durably {
		err = flush(draft(path))
	}
	if err != nil {
		return errors.Join(err, removeIfPresent(draft(path)))
	}
	if err := os.Rename(draft(path), path); err != nil || !durably {
		return err
	}
	return flush(filepath.Dir(path))
}

// Sync flushes the last Save to the disk.
func (f File[T]) Sync() error { return errors.Join(flush(f.Path), flush(filepath.Dir(f.Path))) }

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Remove deletes the value. A missing file is a success.
func (f File[T]) Remove() error {
	return errors.Join(removeIfPresent(draft(f.Path)), removeIfPresent(f.Path))
}

// draft has a fixed name, so that crashes cannot pile up temporary files.
func draft(path string) string { return path + ".new" }

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
