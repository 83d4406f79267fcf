package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces a file of another format, durably and for root's eyes only.
func Write(path string, content []byte) error { return replace(path, content, true) }

func replace(path string, content []byte, durably bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return fmt.Errorf("making the folder for %s: %w", filepath.Base(path), err)
	}
	if err := writeDraft(path, content, durably); err != nil {
		return errors.Join(err, removeIfPresent(draft(path)))
	}
	if err := os.Rename(draft(path), path); err != nil {
		return fmt.Errorf("saving state: %w", err)
	}
	if durably {
		return Flush(filepath.Dir(path))
	}
	return nil
}

func writeDraft(path string, content []byte, durably bool) error {
	if err := os.WriteFile(draft(path), content, 0o600); err != nil {
		return fmt.Errorf("saving state: %w", err)
	}
	if durably {
		return Flush(draft(path))
	}
	return nil
}

// Flush writes a file, or a folder's entries, to the disk.
func Flush(path string) error {
	file, err := os.Open(path)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	if err != nil {
		return fmt.Errorf("flushing to the disk: %w", err)
	}
	return nil
}

// Remove deletes a file, and what an interrupted write has left of it. A missing file is a success.
func Remove(path string) error {
	return errors.Join(removeIfPresent(draft(path)), removeIfPresent(path))
}

// draft has a fixed name, so that crashes cannot pile up temporary files.
func draft(path string) string { return path + ".new" }

func removeIfPresent(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("deleting stored state: %w", err)
	}
	return nil
}
