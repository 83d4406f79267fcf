// Package session kills a command that runs in a container, with all that it has started.
//
// The OCI runtime makes each such command the leader of a session. That tells its processes from the container's
// others, such as a hook's child, even when their parents have gone.
package session

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
	"berth/internal/backoff"
)

// reapTimeout is how long a shell gets to reap its children.
const reapTimeout = 500 * time.Millisecond

// Session is that of one command.
type Session struct {
	// Leader is the command's process on the node.
	Leader       int
	LeaderExited bool
	ContainerID  string
}

// interrupt does what Ctrl-C does, and waits a moment for the processes to end. On that signal a shell reaps its
// children before it exits. Orphans go to the container's first process, and stay as zombies unless that is an init.
func (s Session) interrupt(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reapTimeout)
	defer cancel()
	interrupted := s.signalAll(unix.SIGINT)
	// No event tells of the reaping of another's child.
	for looks := 1; slices.ContainsFunc(interrupted, process.exists); looks++ {
		if pause(ctx, looks) != nil {
			return
		}
	}
}

// Kill goes on until no process is left, or ctx ends.
func (s Session) Kill(ctx context.Context, interruptFirst bool) {
	if interruptFirst {
		s.interrupt(ctx)
	}
	// One may have forked meanwhile.
	for round := 1; len(s.signalAll(unix.SIGKILL)) > 0; round++ {
		if pause(ctx, round) != nil {
			return
		}
	}
}

func pause(ctx context.Context, round int) error {
	return backoff.Wait(ctx, backoff.Policy{Start: time.Millisecond, Max: 100 * time.Millisecond}.Delay(round))
}

// signalAll takes parents first, so that no script runs its next line.
func (s Session) signalAll(signal unix.Signal) []process {
	members := s.members(listProcesses(), func(pid int) bool { return cgroup.Names(pid, s.ContainerID) })
	for _, p := range members {
		s.signal(p, signal)
	}
	return members
}

func (s Session) members(all []process, inContainer func(pid int) bool) []process {
	// The kernel gives a number out again only when its session is empty.
	numberTaken := s.LeaderExited && slices.ContainsFunc(all, func(p process) bool { return p.pid == s.Leader })
	if s.Leader <= 0 || numberTaken {
		return nil
	}
	return slices.Concat(generations(all, func(p process) bool {
		return (p.session == s.Leader || p.pid == s.Leader) && inContainer(p.pid)
	})...)
}

// signal pins the process before it checks it, so a number that was used again is never signalled.
func (s Session) signal(p process, signal unix.Signal) {
	pinned, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(pinned) }()
	if p.exists() && cgroup.Names(p.pid, s.ContainerID) {
		// This fails for one that has just exited.
		_ = unix.PidfdSendSignal(pinned, signal, nil, 0)
	}
}

func (p process) exists() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	now, found := parseStat(string(stat))
	return found && now.started == p.started
}
