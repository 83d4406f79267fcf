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

// reapTimeout is how long the parents get, in all, to reap their children.
const reapTimeout = 500 * time.Millisecond

// Session is that of one command.
type Session struct {
	// Leader is the command's process on the node. It may have exited.
	Leader      int
	ContainerID string
}

// Kill goes on until no process is left, or ctx ends. Parents go first, so that no script runs its next line.
//
// With childrenFirst, each parent can reap its children. Otherwise they go to the container's first process,
// and stay as zombies unless that is an init.
func (s Session) Kill(ctx context.Context, childrenFirst bool) {
	if s.Leader <= 0 {
		return
	}
	pause := backoff.Policy{Start: time.Millisecond, Max: 100 * time.Millisecond}
	if childrenFirst {
		s.killFromBelow(ctx, pause)
	}
	for round := 1; ; round++ {
		left := slices.Concat(s.generations()...)
		for _, p := range left {
			s.kill(p)
		}
		// One may have forked meanwhile.
		if len(left) == 0 || backoff.Wait(ctx, pause.Delay(round)) != nil {
			return
		}
	}
}

func (s Session) killFromBelow(ctx context.Context, pause backoff.Policy) {
	ctx, cancel := context.WithTimeout(ctx, reapTimeout)
	defer cancel()
	for depth, generation := range slices.Backward(s.generations()) {
		for _, p := range generation {
			s.kill(p)
		}
		// No event tells of the reaping of another's child.
		for looks := 1; depth > 0 && slices.ContainsFunc(generation, process.exists); looks++ {
			if backoff.Wait(ctx, pause.Delay(looks)) != nil {
				return
			}
		}
	}
}

func (s Session) generations() [][]process {
	return generations(listProcesses(), func(p process) bool {
		return (p.session == s.Leader || p.pid == s.Leader) && cgroup.Names(p.pid, s.ContainerID)
	})
}

// kill pins the process before it checks it, so a number that was used again is never signalled.
func (s Session) kill(p process) {
	pinned, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(pinned) }()
	if p.exists() && cgroup.Names(p.pid, s.ContainerID) {
		// This fails for one that has just exited.
		_ = unix.PidfdSendSignal(pinned, unix.SIGKILL, nil, 0)
	}
}

func (p process) exists() bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.pid))
	now, found := parseStat(string(stat))
	return found && now.started == p.started
}
