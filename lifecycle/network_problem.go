package lifecycle

import (
	"errors"
	"time"

	"berth/internal/agent/network/podnet"
	"berth/internal/api/podspec"
)

// networkProblem is what keeps the pod from joining the network, or else what is wrong there.
func (s situation) networkProblem() podnet.Problem {
	if s.attachment == nil {
		problem, _ := errors.AsType[podnet.Problem](s.setbacks[step{kind: stepNetwork}].err)
		return problem
	}
	return s.attachment.Problem
}

// heldPortRetry is how often an edited pod looks at a port that it waits for, as the kernel tells nobody when one is free.
const heldPortRetry = 5 * time.Second

// heldPort returns the problem that would keep an edited pod from starting once its predecessor has stopped.
func (w *worker) heldPort() error {
	spec := &w.state.wish.pod.Spec
	if spec.HostNetwork || w.state.wish.followsHostNetwork {
		return nil
	}
	return w.Network.CheckPorts(podspec.HostPorts(spec))
}

// announceNetworkProblem tells of each problem once.
func (w *worker) announceNetworkProblem() {
	problem := w.state.networkProblem()
	if w.report.pod == nil || problem.Message == w.report.networkMessage {
		return
	}
	w.report.networkMessage = problem.Message
	// A step that has failed is announced as such.
	if problem.Reason != "" && w.state.attachment != nil {
		w.log.Warn("the pod's network has a problem", "problem", problem.Message, "remedy", problem.Remedy)
		w.eventsOf("").warning(problem.Reason, problem.Error())
	}
}

func (v view) networkWait() verdict {
	if problem := v.networkProblem(); problem.Reason != "" {
		return trouble(problem.Message, problem.Remedy)
	}
	return verdict{}
}
