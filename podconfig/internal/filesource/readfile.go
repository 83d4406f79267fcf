package filesource

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/pathwatch"
	"berth/internal/agent/manifest"
	"berth/podconfig/internal/lastgood"
)

// ReadSettled reads a file that nobody is writing. The first half of a YAML file is often
// valid YAML, so parsing alone cannot tell that it is half written.
func ReadSettled(path string) (_ []byte, err error) {
	// Checked before opening, as opening a FIFO or a device can block or have effects.
	before, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("looking at the file: %w", err)
	}
	if !before.Mode().IsRegular() {
		return nil, errors.New("is not a regular file")
	}
	if before.Size() > manifest.MaxBytes {
		return nil, manifest.ErrTooLarge
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("opening the file: %w", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	data, err := io.ReadAll(io.LimitReader(file, manifest.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading the file: %w", err)
	}
	busy := pathwatch.HasWriter(file)
	after, err := file.Stat()
	if err != nil {
		return nil, fmt.Errorf("looking at the file again: %w", err)
	}
	if busy || after.Size() != int64(len(data)) || !after.ModTime().Equal(before.ModTime()) {
		return nil, lastgood.ErrBeingWritten
	}
	return data, nil
}
