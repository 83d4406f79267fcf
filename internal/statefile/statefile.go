// Package statefile stores versioned JSON files that are replaced atomically.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// version is the format of every state file. A change to a stored type that an older file
// cannot satisfy needs a new version and a migration in Load.
const version = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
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
	var stored envelope[json.RawMessage]
	if err := json.Unmarshal(raw, &stored); err != nil {
		return value, false, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	if stored.Version != version {
		return value, false, fmt.Errorf("%s has format version %d, and this program reads version %d", f.Path, stored.Version, version)
	}
	var decoded T
	if err := json.Unmarshal(stored.Data, &decoded); err != nil {
		return value, false, fmt.Errorf("%s is damaged: %w", f.Path, err)
	}
	return decoded, true, nil
}

// Save replaces the value. It survives a crash of the program; call Sync to survive one of the machine.
func (f File[T]) Save(value T) error {
	raw, err := json.Marshal(envelope[T]{Version: version, Data: value})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(f.draft(), raw, 0o600); err != nil {
		return errors.Join(err, removeIfPresent(f.draft()))
	}
	return os.Rename(f.draft(), f.Path)
}

// Sync flushes the last Save to the disk.
func (f File[T]) Sync() error {
	for _, path := range []string{f.Path, filepath.Dir(f.Path)} {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the value. A missing file is a success.
func (f File[T]) Remove() error {
	return errors.Join(removeIfPresent(f.draft()), removeIfPresent(f.Path))
}

// draft has a fixed name, so that crashes cannot pile up temporary files.
func (f File[T]) draft() string { return f.Path + ".new" }

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
