// Package journal keeps named JSON values in a file that grows by whole changes, so that a small change is a small write.
//
// Each line is the CRC-32 of a Change in hex, a space, and that Change. The first line has every value. It is a stored format.
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"berth/internal/statefile"
)

const (
	version = 1
	// slack is how much a file may grow beyond twice its first line.
	slack = 256 << 10
)

// Change takes effect as a whole or not at all.
type Change struct {
	Version int `json:"version,omitempty"`
	// Revision rises with each change.
	Revision uint64                     `json:"revision"`
	Set      map[string]json.RawMessage `json:"set,omitempty"`
	Deleted  []string                   `json:"deleted,omitempty"`
}

func (c Change) line() ([]byte, error) {
	encoded, err := json.Marshal(c)
	if err != nil {
		return nil, fmt.Errorf("encoding a change: %w", err)
	}
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(encoded), encoded), nil
}

func parse(line []byte) (change Change, intact bool) {
	sum, encoded, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
	intact = string(sum) == fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded)) && json.Unmarshal(encoded, &change) == nil
	return change, intact
}

// Read returns the sum of a file's changes. With an error, that is the sum up to the damage. A last line that a power cut has torn is no error.
func Read(path string) (all Change, found bool, err error) {
	all.Set = map[string]json.RawMessage{}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return all, false, nil
	}
	if err != nil {
		return all, true, fmt.Errorf("loading stored state: %w", err)
	}
	number := 0
	for line := range bytes.Lines(content) {
		number++
		content = content[len(line):]
		change, intact := parse(line)
		switch {
		case !intact && len(content) == 0 && number > 1:
			return all, true, nil
		case !intact:
			return all, true, fmt.Errorf("%s is damaged from line %d on", path, number)
		case number == 1 && change.Version != version:
			return all, true, fmt.Errorf("%s has format version %d, and this program reads version %d", path, change.Version, version)
		}
		all.Revision = change.Revision
		for name, value := range change.Set {
			all.Set[name] = value
		}
		for _, name := range change.Deleted {
			delete(all.Set, name)
		}
	}
	return all, true, nil
}

// File has a single writer.
type File struct {
	Path string
	// size is 0 until a Rewrite, and after a failure.
	size, firstLine int
}

// NeedsRewrite reports whether the next write must have every value.
func (f *File) NeedsRewrite() bool {
	info, err := os.Stat(f.Path)
	return err != nil || f.size == 0 || info.Size() != int64(f.size) || f.size > 2*f.firstLine+slack
}

// Rewrite replaces the file, durably.
func (f *File) Rewrite(all Change) error {
	f.size = 0
	all.Version = version
	line, err := all.line()
	if err != nil {
		return err
	}
	if err := statefile.Write(f.Path, line); err != nil {
		return err
	}
	f.size, f.firstLine = len(line), len(line)
	return nil
}

// Append adds a change, durably.
func (f *File) Append(change Change) error {
	before := f.size
	f.size = 0
	line, err := change.line()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return fmt.Errorf("saving state: %w", err)
	}
	_, err = file.Write(line)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("saving state: %w", err)
	}
	f.size = before + len(line)
	return nil
}
