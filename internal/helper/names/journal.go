package names

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// journalSlack keeps a small journal from being written anew every few changes.
const journalSlack = 64 << 10

// Journal is the agent's end of a View's file. A change costs one line, and is there for a helper that starts while the agent is away.
type Journal struct {
	Folder string
	View   View
	// file is nil until the first Rewrite, and after a failure.
	file *os.File
	// base is the length after the last Rewrite, and appended what has come since.
	base, appended int
}

func (j *Journal) path() string { return filepath.Join(j.Folder, j.View.JournalName()) }

// Exists reports whether this or an earlier run of the agent has written the file.
func (j *Journal) Exists() bool {
	_, err := os.Stat(j.path())
	return err == nil
}

// NeedsRewrite reports whether the next write must be a Rewrite.
func (j *Journal) NeedsRewrite() bool { return j.file == nil || j.appended > j.base+journalSlack }

// Rewrite replaces the file.
func (j *Journal) Rewrite(all []Service) (err error) {
	j.Close()
	draft := j.path() + ".new"
	j.file, err = os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return fmt.Errorf("creating the list of Services: %w", err)
	}
	j.appended = 0
	if err := j.Append(all); err != nil {
		return err
	}
	j.base, j.appended = j.appended, 0
	// The mode must not depend on the umask. Only the helper's group gets into the folder.
	if err := errors.Join(j.file.Chmod(0o644), os.Rename(draft, j.path())); err != nil {
		j.Close()
		return fmt.Errorf("replacing the list of Services: %w", err)
	}
	return nil
}

// Append adds changes.
func (j *Journal) Append(changed []Service) error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, service := range changed {
		if err := encoder.Encode(service); err != nil {
			return fmt.Errorf("encoding the Service %s/%s: %w", service.Namespace, service.Name, err)
		}
	}
	j.appended += lines.Len()
	if _, err := lines.WriteTo(j.file); err != nil {
		j.Close()
		return fmt.Errorf("writing the list of Services: %w", err)
	}
	return nil
}

// Close leaves the file. It is in memory, so closing it has nothing to report.
func (j *Journal) Close() {
	if j.file != nil {
		_ = j.file.Close()
		j.file = nil
	}
}
