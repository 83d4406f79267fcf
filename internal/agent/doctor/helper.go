package doctor

import (
	"context"
	"fmt"

	"berth/internal/agent/helperclient"
	"berth/internal/agent/host/node"
)

func (e examination) checkHelper(ctx context.Context) []Finding {
	program, err := helperclient.FindProgram()
	if err != nil {
		return failedWith(err, "install berth-helper beside berth-agent")
	}
	if _, err := node.FindProgram(node.AppArmorProgram); err != nil && node.FindPowers().AppArmor {
		return warning("after a reboot no pod would start on containerd: "+err.Error(), "install "+node.AppArmorProgram)
	}
	if !isRoot() {
		return needsRoot("whether the helper runs")
	}
	state := e.Helper.Examine(ctx)
	remedy := "start the agent, which starts it"
	if node.Holder(e.LockFile) > 0 {
		remedy = "see the agent's log, and journalctl -t berth-helper"
	}
	switch {
	case state.PID == 0 && !state.Needed:
		return fine(program + " is not needed yet; the agent starts it for the first container on containerd, or for cluster DNS")
	case state.PID == 0:
		return failed("it does not run, so pods have no cluster DNS, no Ingress is served, and on containerd their output has no cap", remedy)
	case state.Err != nil && ctx.Err() != nil:
		return failed(fmt.Sprintf("process %d does not answer within %s", state.PID, checkTimeout), "kill it; the agent or systemd starts another")
	case state.Err != nil:
		return failed(fmt.Sprintf("process %d does not answer: %v", state.PID, state.Err), "kill it; the agent or systemd starts another")
	case state.NeedsDNS && !state.AnswersDNS:
		return failed(fmt.Sprintf("process %d does not answer cluster DNS", state.PID), remedy)
	case state.NeedsHTTP && !state.ServesHTTP:
		return failed(fmt.Sprintf("process %d serves no Ingress and no health check", state.PID), remedy)
	}
	text := fmt.Sprintf("version %s, process %d, keeps %d of the containers' logs", state.Version, state.PID, state.Logs)
	if state.AnswersDNS {
		text += " and answers cluster DNS"
	}
	if state.ServesHTTP {
		text += ", and serves Ingresses or health checks"
	}
	if state.Outdated {
		return warning(text+", but is not the installed "+program, "restart the agent, which replaces it or logs why it cannot")
	}
	return fine(text)
}
