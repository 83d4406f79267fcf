// Package protocol is how the agent and the helper find and talk to each other.
// An agent also meets the helper of an earlier release, and a helper its predecessor, so it only ever gains fields.
package protocol

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"berth/internal/helper/logs"
	"berth/internal/helper/names"
	"berth/internal/helper/routing"
	"berth/internal/statefile"
)

// User is the helper's user and group. No distribution gives this number to an account, and systemd leaves it unused.
const User = 65529

// Folder is the path of one helper's folder, which must not outlive a reboot. Only root writes to it.
// It holds all that a helper needs to start while the agent is away.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Socket takes requests, from root only.
func (f Folder) Socket() string { return f.path("helper.sock") }

// Lock is held by the helper that is in charge.
func (f Folder) Lock() string { return f.path("helper.lock") }

// Output is where a helper prints that systemd does not run.
func (f Folder) Output() string { return f.path("output") }

// NameSettings are the last that the agent has sent.
func (f Folder) NameSettings(view names.View) statefile.File[names.Settings] {
	return statefile.File[names.Settings]{Path: f.path(string(view) + "dns.json")}
}

// IngressSettings are the last that the agent has sent.
func (f Folder) IngressSettings() statefile.File[routing.Settings] {
	return statefile.File[routing.Settings]{Path: f.path("ingress.json")}
}

// Create makes the folder, and lets the helper read it once it has dropped its rights.
func (f Folder) Create() error {
	if err := os.MkdirAll(f.path("logs"), 0o700); err != nil {
		return fmt.Errorf("making the helper's folder: %w", err)
	}
	if err := errors.Join(os.Chown(string(f), -1, User), os.Chmod(string(f), 0o750)); err != nil {
		return fmt.Errorf("letting the helper into its folder: %w", err)
	}
	return nil
}

// LogEntry exists while a container's output is to be moved.
func (f Folder) LogEntry(container string) statefile.File[logs.Log] {
	return statefile.File[logs.Log]{Path: filepath.Join(f.path("logs"), container+".json")}
}

// Logs reads all entries. It passes over a damaged one, which the agent writes again when it finds the container.
func (f Folder) Logs() ([]logs.Log, error) {
	entries, err := os.ReadDir(f.path("logs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing the logs to keep: %w", err)
	}
	var all []logs.Log
	for _, entry := range entries {
		container, isEntry := strings.CutSuffix(entry.Name(), ".json")
		if log, found, _ := f.LogEntry(container).Load(); isEntry && found {
			log.Container = container
			all = append(all, log)
		}
	}
	return all, nil
}

// Holder is the process ID of the helper that is in charge, or 0. That helper must not call it.
func (f Folder) Holder() int {
	file, err := os.Open(f.Lock())
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return max(int(lock.Pid), 0)
}

// Build tells one copy of a program from the next, also where both have the same version.
func Build(program string) (string, error) {
	info, err := os.Stat(program)
	if err != nil {
		return "", fmt.Errorf("looking at the helper's program: %w", err)
	}
	return fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano()), nil
}
