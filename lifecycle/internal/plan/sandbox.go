package plan

import (
	"fmt"
	"slices"

	"berth/internal/agent/desired"
	"berth/runtime"
)

// ensureSandbox plans the next step toward a ready sandbox, and returns what the containers wait for meanwhile.
func (p *planner) ensureSandbox() Blocker {
	switch {
	case p.Desired.Predecessor.Exists():
		return WaitingFor(p.Desired.Predecessor.Message())
	case slices.ContainsFunc(p.Observed.Containers, func(c runtime.Container) bool { return Running(&c) && !p.current(&c) }):
		return WaitingFor("waiting for the pod's other containers to stop")
	case p.SandboxReady():
		return Blocker{}
	case p.ClusterNetwork.blocks():
		return p.ClusterNetwork
	case p.sandboxLive():
		return p.addSandboxStep(StepNetwork, workingOn("setting up the pod's network"))
	case p.HasSandboxOrAddress():
		return p.addSandboxStep(StepRemoveSandbox, workingOn("removing the pod's old sandbox"))
	case p.Desired.Pod.Spec.RuntimeClassName != nil && p.Desired.Config.State() == desired.ConfigPending:
		return WaitingFor(p.Desired.Config.PendingReason())
	case p.NeedsStartSlot:
		return p.addSandboxStep(StepStartSlot, WaitingFor("waiting for its turn, as many pods are starting"))
	}
	return p.addSandboxStep(StepSandbox, workingOn("creating the pod's sandbox"))
}

// addSandboxStep returns the blocker with the step's last failure.
func (p *planner) addSandboxStep(kind StepKind, blocker Blocker) Blocker {
	step := Step{Kind: kind}
	p.add(step)
	if err := p.Retries[step].Err; err != nil {
		blocker.Message = fmt.Sprintf("%s: %v", blocker.Message, err)
	}
	return blocker
}

func (o *Observation) sandboxLive() bool {
	return o.Observed.Sandbox != nil && o.Observed.Sandbox.Ready && (o.Attachment == nil || !o.Attachment.Lost)
}

func (o *Observation) inLiveSandbox(c *runtime.Container) bool {
	return o.sandboxLive() && c.Labels.SandboxID == o.Observed.Sandbox.ID
}

// SandboxIPs returns the addresses of the live sandbox. Containers remember them if the network's record is lost.
func (o *Observation) SandboxIPs() []string {
	if o.sandboxLive() && o.Attachment != nil && o.Attachment.SandboxID == o.Observed.Sandbox.ID && len(o.Attachment.IPs) > 0 {
		return o.Attachment.IPs
	}
	for i := range o.Observed.Containers {
		if c := &o.Observed.Containers[i]; o.inLiveSandbox(c) {
			return c.Labels.PodIPs
		}
	}
	return nil
}

// SandboxReady reports whether containers can start.
func (o *Observation) SandboxReady() bool {
	return o.sandboxLive() && (o.Observed.Sandbox.Labels.HostNetwork || len(o.SandboxIPs()) > 0)
}

// HasSandboxOrAddress holds while StepRemoveSandbox has something to remove.
func (o *Observation) HasSandboxOrAddress() bool {
	return o.Observed.Sandbox != nil || o.Attachment != nil
}
