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

const clashRemedy = "stop that program, or choose another hostPort or hostIP"

// CheckPorts returns a Problem for a port on which a program of the machine listens.
func (n *Network) CheckPorts(ports []v1.ContainerPort) error {
	clashes, err := hostports.InUse(ports)
	if err != nil {
		// The rules leave a program its connections all the same.
		n.options.Log.Warn("cannot tell whether a pod's host ports are free", "error", err)
	}
	if len(clashes) == 0 {
		return nil
	}
	_, holder := listeners.HolderOf(clashes[0].Socket.Inode, 0)
	return Problem{Reason: ReasonHostPortInUse, Message: clashes[0].Describe(holder), Remedy: clashRemedy}
}

// FollowClashes calls changed when a program of the machine takes or frees a running pod's host port, until ctx ends.
func (n *Network) FollowClashes(ctx context.Context, changed func()) {
	var known map[types.UID][]hostports.Clash
	var holders listeners.Holders
	for ctx.Err() == nil {
		// The pod's start has reported a kernel that cannot list its sockets.
		clashes, _ := n.ports.Clashes()
		var again <-chan time.Time
		if len(clashes) > 0 {
			again = time.After(listeners.PollEvery)
		}
		maps.DeleteFunc(clashes, func(_ types.UID, ofPod []hostports.Clash) bool { return len(ofPod) == 0 })
		if !maps.EqualFunc(clashes, known, slices.Equal) {
			if err := n.ports.Restore(); err != nil {
				n.options.Log.Warn("the node's own connections to a host port may go the wrong way until the next check", "error", err)
			}
			known, holders = clashes, n.noteClashes(clashes, holders)
			changed()
		}
		select {
		case <-ctx.Done():
		case <-n.portsOpened:
		case <-again:
		}
	}
}

func (n *Network) noteClashes(clashes map[types.UID][]hostports.Clash, earlier listeners.Holders) listeners.Holders {
	holders := listeners.Holders{}
	problems := map[types.UID]Problem{}
	for uid, ofPod := range clashes {
		message := ofPod[0].Describe(holders.Describe(ofPod[0].Socket, earlier)) + ", which gets its connections"
		problems[uid] = Problem{Reason: ReasonHostPortInUse, Message: message, Remedy: clashRemedy}
	}
	n.clashes.Store(&problems)
	return holders
}

func (n *Network) clashOf(uid types.UID) Problem {
	if problems := n.clashes.Load(); problems != nil {
		return (*problems)[uid]
	}
	return Problem{}
}
