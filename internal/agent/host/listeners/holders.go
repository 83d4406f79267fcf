package listeners

import (
	"fmt"
	"slices"

	"github.com/prometheus/procfs"
)

// HolderOf finds a process that has a socket open, and the likely one if that is among them.
func HolderOf(inode uint64, likely int) (pid int, description string) {
	description = "the kernel, or a process that cannot be seen from here"
	// Processes come and go meanwhile, and those that cannot be read are passed over.
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if files, _ := process.FileDescriptorTargets(); slices.Contains(files, fmt.Sprintf("socket:[%d]", inode)) && (pid == 0 || process.PID == likely) {
			name, _ := process.Comm()
			pid = process.PID
			description = fmt.Sprintf("%s (process %d)", name, process.PID)
		}
	}
	return pid, description
}

// Holders describes sockets' holders by inode. It is kept from one look to the next, as finding one reads all of /proc.
type Holders map[uint64]string

// Describe takes what an earlier look has found, which may be nil.
func (h Holders) Describe(socket Socket, earlier Holders) string {
	if h[socket.Inode] == "" {
		h[socket.Inode] = earlier[socket.Inode]
	}
	if h[socket.Inode] == "" {
		_, h[socket.Inode] = HolderOf(socket.Inode, 0)
	}
	return h[socket.Inode]
}
