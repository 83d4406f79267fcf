package podnet

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/listeners"
	"berth/internal/agent/network/hostports"
)

const conflictRemedy = "stop that program, or choose another hostPort or hostIP"

// CheckPorts returns a Problem for a port on which a program of the machine listens.
func (n *Network) CheckPorts(ports []v1.ContainerPort) error {
	conflicts, err := hostports.InUse(ports)
	if err != nil {
		// The rules leave a program its connections all the same.
		n.options.Log.Warn("cannot tell whether a pod's host ports are free", "error", err)
	}
	if len(conflicts) == 0 {
		return nil
	}
	_, holder := listeners.HolderOf(conflicts[0].Socket.Inode, 0)
	return Problem{Reason: ReasonHostPortInUse, Message: conflicts[0].Describe(holder), Remedy: conflictRemedy}
}

// FollowConflicts calls changed when a program of the machine takes or frees a running pod's host port, until ctx ends.
func (n *Network) FollowConflicts(ctx context.Context, changed func()) {
	var known map[types.UID][]hostports.Conflict
	var holders listeners.Holders
	for ctx.Err() == nil {
		// The pod's start has reported a kernel that cannot list its sockets.
		conflicts, _ := n.ports.Conflicts()
		var again <-chan time.Time
		if len(conflicts) > 0 {
			again = time.After(listeners.PollEvery)
		}
		maps.DeleteFunc(conflicts, func(_ types.UID, ofPod []hostports.Conflict) bool { return len(ofPod) == 0 })
		if !maps.EqualFunc(conflicts, known, slices.Equal) {
			if err := n.ports.Restore(); err != nil {
				n.options.Log.Warn("the node's own connections to a host port may go the wrong way until the next check", "error", err)
			}
			known, holders = conflicts, n.noteConflicts(conflicts, holders)
			changed()
		}
		select {
		case <-ctx.Done():
		case <-n.portsOpened:
		case <-again:
		}
	}
}

func (n *Network) noteConflicts(conflicts map[types.UID][]hostports.Conflict, earlier listeners.Holders) listeners.Holders {
	holders := listeners.Holders{}
	problems := map[types.UID]Problem{}
	for uid, ofPod := range conflicts {
		message := ofPod[0].Describe(holders.Describe(ofPod[0].Socket, earlier)) + ", which gets its connections"
		problems[uid] = Problem{Reason: ReasonHostPortInUse, Message: message, Remedy: conflictRemedy}
	}
	n.conflicts.Store(&problems)
	return holders
}

func (n *Network) conflictOf(uid types.UID) Problem {
	if problems := n.conflicts.Load(); problems != nil {
		return (*problems)[uid]
	}
	return Problem{}
}
