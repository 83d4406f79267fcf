package volume

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/volume/safefs"
)

// maxFileName is that of Linux's file systems.
const maxFileName = 255

// Log is the place of one run's output, as the kubelet has it: NAMESPACE_POD_UID/CONTAINER/RUN.log.
type Log struct {
	folder    Folder
	pod       types.NamespacedName
	container string
	run       string
}

// Log returns that of a run.
func (f Folder) Log(pod types.NamespacedName, container string, attempt int32) Log {
	return Log{folder: f, pod: pod, container: container, run: strconv.Itoa(int(attempt))}
}

// fitted shortens the beginning of a name, whose end is what makes it unique.
func fitted(beginning, end string) string {
	return beginning[:min(len(beginning), maxFileName-len(end))] + end
}

func (l Log) podDir() string {
	return filepath.Join(l.folder.podLogs, fitted(l.pod.Namespace+"_"+l.pod.Name, "_"+string(l.folder.uid)))
}

// Path is the newest file.
func (l Log) Path() string { return filepath.Join(l.podDir(), l.container, l.run+".log") }

// WorkPath begins the names of the runtime's other files. No shipper's pattern matches those.
func (l Log) WorkPath() string { return filepath.Join(l.podDir(), l.container, "."+l.run) }

// prepare lets root's user and group read the logs, even without capabilities, and nobody else.
func (l Log) prepare() error {
	if l.folder.podLogs == "" {
		return nil
	}
	err := errors.Join(os.MkdirAll(l.folder.podLogs, 0o755), os.MkdirAll(filepath.Dir(l.Path()), 0o750), os.Chmod(l.podDir(), 0o750))
	if err != nil {
		return fmt.Errorf("making the folder for the container's log: %w; make it writable, or set --pod-logs-dir", err)
	}
	return nil
}

// Link names the log as POD_NAMESPACE_CONTAINER-ID.log, from which shippers take its pod.
func (l Log) Link(containerID string) error {
	if l.folder.logLinks == "" {
		return nil
	}
	// Their patterns want an ID of 64 hexadecimal digits.
	if raw, err := hex.DecodeString(containerID); err != nil || len(raw) != sha256.Size {
		containerID = fmt.Sprintf("%x", sha256.Sum256([]byte(containerID)))
	}
	link := filepath.Join(l.folder.logLinks, fitted(l.pod.Name+"_"+l.pod.Namespace+"_"+l.container, "-"+containerID+".log"))
	if err := os.MkdirAll(l.folder.logLinks, 0o755); err != nil {
		return fmt.Errorf("making the folder for the links to logs: %w", err)
	}
	if err := os.Symlink(l.Path(), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("linking to the log: %w", err)
	}
	return nil
}

// LogsDir holds a folder for each container. It is found by the UID, as a leftover pod has no name, and is "" if there is none.
func (f Folder) LogsDir() string {
	// A folder that cannot be listed has none to offer.
	entries, _ := os.ReadDir(f.podLogs)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), "_"+string(f.uid)) {
			return filepath.Join(f.podLogs, entry.Name())
		}
	}
	return ""
}

// removeLogs removes those of a run, or with "" of all runs of a container, or of all containers. The links go first, as the logs lead to them.
func (f Folder) removeLogs(container, run string) error {
	dir := f.LogsDir()
	if dir == "" {
		return nil
	}
	dir = filepath.Join(dir, container)
	linked := dir + "/"
	if run != "" {
		linked += run + "."
	}
	// Without the folder there are no links.
	links, _ := os.ReadDir(f.logLinks)
	var errs []error
	for _, entry := range links {
		link := filepath.Join(f.logLinks, entry.Name())
		if target, _ := os.Readlink(link); strings.HasPrefix(target, linked) {
			errs = append(errs, safefs.RemoveAll(link))
		}
	}
	if run == "" {
		return errors.Join(append(errs, safefs.RemoveAll(dir))...)
	}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if strings.HasPrefix(strings.TrimPrefix(file.Name(), "."), run+".") {
			errs = append(errs, safefs.RemoveAll(filepath.Join(dir, file.Name())))
		}
	}
	return errors.Join(errs...)
}
