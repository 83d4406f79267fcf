package helperclient

import (
	"context"

	"berth/internal/helper/protocol"
)

// State is what the doctor can see of the helper.
type State struct {
	protocol.Status
	// PID is 0 if none runs. Err is why one that runs has given no Status.
	PID int
	Err error
	// Needed means that the agent has given it work, NeedsDNS that this includes names, and NeedsHTTP Ingresses or health checks.
	Needed, NeedsDNS, NeedsHTTP bool
	// Outdated means that its program is no longer the one on the disk.
	Outdated bool
}

// PID is that of the running helper, or 0.
func (c *Client) PID() int { return c.folder.Holder() }

// Examine changes nothing, as long as ctx ends before the helper would count as hung.
func (c *Client) Examine(ctx context.Context) State {
	c.mu.Lock()
	state := State{PID: c.PID(), NeedsDNS: c.needsDNS(), NeedsHTTP: c.ingress.settings.Listens()}
	state.Needed = state.NeedsDNS || state.NeedsHTTP || len(c.kept) > 0
	c.mu.Unlock()
	if state.PID > 0 {
		state.Status, state.Err = c.status(ctx)
		// Whether the program is there is another question.
		build, _ := protocol.Build(c.options.Program)
		state.Outdated = state.Build != build
	}
	return state
}
