package lifecycle

import (
	"fmt"
	"slices"

	"berth/runtime"
)

// provideSandbox plans the next step toward a ready sandbox, and says what containers wait for meanwhile.
func (p *planner) provideSandbox() (obstacle string) {
	var next step
	switch {
	case p.wish.blocked != "":
		return p.wish.blocked
	case slices.ContainsFunc(p.observed.Containers, func(c runtime.Container) bool { return running(&c) && !p.current(&c) }):
		return "waiting for the pod's other containers to stop"
	case p.sandboxReady():
		return ""
	case p.awaited != "":
		return p.awaited
	case p.sandboxLive():
		next, obstacle = step{kind: stepNetwork}, "setting up the pod's network"
	case p.hasSandboxOrAddress():
		next, obstacle = step{kind: stepRemoveSandbox}, "removing the pod's old sandbox"
	case p.needsTurn:
		next, obstacle = step{kind: stepTurn}, "waiting for its turn, as many pods are starting"
	default:
		next, obstacle = step{kind: stepSandbox}, "creating the pod's sandbox"
	}
	p.add(next)
	if failed := p.setbacks[next].err; failed != nil {
		return fmt.Sprintf("%s: %v", obstacle, failed)
	}
	return obstacle
}

func (s situation) sandboxLive() bool {
	return s.observed.Sandbox != nil && s.observed.Sandbox.Ready && (s.attachment == nil || !s.attachment.Lost)
}

func (s situation) inLiveSandbox(c *runtime.Container) bool {
	return s.sandboxLive() && c.Labels.SandboxID == s.observed.Sandbox.ID
}

// sandboxIPs returns the addresses of the live sandbox. Containers remember them if the network's record is lost.
func (s situation) sandboxIPs() []string {
	if s.sandboxLive() && s.attachment != nil && s.attachment.SandboxID == s.observed.Sandbox.ID && len(s.attachment.IPs) > 0 {
		return s.attachment.IPs
	}
	for i := range s.observed.Containers {
		if c := &s.observed.Containers[i]; s.inLiveSandbox(c) {
			return c.Labels.PodIPs
		}
	}
	return nil
}

// sandboxReady reports whether containers can start.
func (s situation) sandboxReady() bool {
	return s.sandboxLive() && (s.observed.Sandbox.Labels.HostNetwork || len(s.sandboxIPs()) > 0)
}

// hasSandboxOrAddress holds while stepRemoveSandbox has something to remove.
func (s situation) hasSandboxOrAddress() bool {
	return s.observed.Sandbox != nil || s.attachment != nil
}
