package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Reboot does to the host what a power cut does, and starts its runtime again. Only the disk keeps its contents.
func (h *Host) Reboot() {
	h.T.Helper()
	// The host's /proc shows nothing but its init, the test and what the test has started.
	h.Eventually(func() (left error) {
		entries, err := filepath.Glob("/proc/[0-9]*")
		for _, entry := range entries {
			if pid, _ := strconv.Atoi(filepath.Base(entry)); pid > 1 && pid != os.Getpid() && h.runs(pid) && syscall.Kill(pid, syscall.SIGKILL) == nil {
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
		for link in berth0 docker0 berth-dns berth-local berth-vxlan $(ip -o link | grep -o ' veth[^@]*'); do ip link del "$link" 2>/dev/null || true; done
		ip route flush proto 190
		ip route flush table local 169.254.53.80
		nft flush ruleset
		for table in filter nat; do iptables -t "$table" -F; iptables -t "$table" -X; done`)
	h.StartRuntime()
}

// runs reports whether a process is this machine's. That of AddNode has those in its network, and its containers.
func (h *Host) runs(pid int) bool {
	if h.holder == 0 {
		return true
	}
	own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", h.holder))
	network, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return pid != h.holder && (own != "" && network == own || strings.Contains(string(groups), h.Cgroup+"/"))
}

// RebootOffline waits until the agent has stored its range and a part of its pods. Then it disconnects the node, and cuts its power.
func (n *Node) RebootOffline(part string) {
	n.T.Helper()
	n.Eventually(func() error {
		stored, _ := n.Try("cat", RootDir+"/sources/api.json", RootDir+"/sources/network.json")
		return Missing(stored, part, `"range"`)
	})
	n.Disconnect()
	n.Agent.Crash(n.Reboot)
}
