package host

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Reboot does to the host what a power cut does, and starts its runtime again. Only the disk keeps its contents.
func (h *Host) Reboot() {
	h.T.Helper()
	// The host's /proc shows nothing but its init, the test and what the test has started.
	h.Eventually(func() (left error) {
		entries, err := filepath.Glob("/proc/[0-9]*")
		for _, entry := range entries {
			if pid, _ := strconv.Atoi(filepath.Base(entry)); pid > 1 && pid != os.Getpid() && syscall.Kill(pid, syscall.SIGKILL) == nil {
				left = errors.New("process " + entry + " is still there")
			}
		}
		return errors.Join(err, left)
	})
	clear(h.daemons)
	h.Shell(`umount -l /run
		mount -t tmpfs -o mode=755 tmpfs /run
		mount --make-rshared /run
		grep -o ' /var/lib/[^ ]*' /proc/self/mounts | sort -r | xargs -r -n 1 umount -l
		for link in berth0 docker0; do ip link del "$link" 2>/dev/null || true; done
		for table in filter nat; do iptables -t "$table" -F; iptables -t "$table" -X; done`)
	h.StartRuntime()
}
