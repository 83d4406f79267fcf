// Package inherited reads the settings that a runtime's process has from its unit.
package inherited

import (
	"fmt"
	"os"
	"strings"
)

// maxOpenFiles is what containers have long had. Some programs take time or memory in proportion to the limit.
const maxOpenFiles = 1 << 20

// OpenFiles returns the limits for a container of the process that starts it: its hard limit, also as the soft one.
// systemd's default soft limit of 1,024 is too low for servers, of which many never raise it.
func OpenFiles(pid int) (soft, hard uint64, found bool) {
	// Unlike prlimit, this needs no capability for another user's process.
	limits, _ := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
	_, line, _ := strings.Cut(string(limits), "\nMax open files")
	_, err := fmt.Sscan(line, &soft, &hard)
	return min(hard, maxOpenFiles), hard, err == nil
}

// Environment returns a process's variables as they were at its start, or none if they cannot be read.
func Environment(pid int) map[string]string {
	entries, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	variables := map[string]string{}
	for entry := range strings.SplitSeq(string(entries), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}
