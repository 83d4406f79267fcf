// Package journal carries changes from the agent to the helper, as a file with a line of JSON for each.
package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// slack keeps a small journal from being written anew every few changes.
const slack = 64 << 10

// Writer is the agent's end of a file. A change costs one line, and is there for a helper that starts while the agent is away.
type Writer[Line any] struct {
	Folder, Name string
	// file is nil until the first Rewrite, and after a failure.
	file *os.File
	// base is the length after the last Rewrite, and appended what has come since.
	base, appended int
}

func (j *Writer[Line]) path() string { return filepath.Join(j.Folder, j.Name) }

// Exists reports whether this or an earlier run of the agent has written the file.
func (j *Writer[Line]) Exists() bool {
	_, err := os.Stat(j.path())
	return err == nil
}

// NeedsRewrite reports whether the next write must be a Rewrite.
func (j *Writer[Line]) NeedsRewrite() bool { return j.file == nil || j.appended > j.base+slack }

// Rewrite replaces the file.
func (j *Writer[Line]) Rewrite(all []Line) (err error) {
	j.Close()
	draft := j.path() + ".new"
	j.file, err = os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return fmt.Errorf("creating %s: %w", j.Name, err)
	}
	j.appended = 0
	if err := j.Append(all); err != nil {
		return err
	}
	j.base, j.appended = j.appended, 0
	// The mode must not depend on the umask. Only the helper's group gets into the folder.
	if err := errors.Join(j.file.Chmod(0o644), os.Rename(draft, j.path())); err != nil {
		j.Close()
		return fmt.Errorf("replacing %s: %w", j.Name, err)
	}
	return nil
}

// Append adds changes.
func (j *Writer[Line]) Append(changed []Line) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, line := range changed {
		if err := encoder.Encode(line); err != nil {
			return fmt.Errorf("encoding a line of %s: %w", j.Name, err)
		}
	}
	j.appended += lines.Len()
	if _, err := lines.WriteTo(j.file); err != nil {
		j.Close()
		return fmt.Errorf("writing %s: %w", j.Name, err)
	}
	return nil
}

// Close leaves the file. It is in memory, so closing it has nothing to report.
func (j *Writer[Line]) Close() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}
