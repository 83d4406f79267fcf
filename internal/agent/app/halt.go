package app

import (
	"context"
	"errors"

	"berth/internal/agent/host/node"
	"berth/internal/agent/settings"
	"berth/internal/agent/systemd"
)

// Halt stops every pod gracefully. It leaves the work to a running agent, which also takes the pods out of their Services.
// It then does the same from the labels, which covers an agent that was stopped or has died meanwhile.
func Halt(ctx context.Context, s settings.Settings) error {
	if signalAgent(s.Root, signalHalt) {
		released := make(chan error, 1)
		go func() { released <- node.AwaitRelease(rootLock(s.Root)) }()
		select {
		case <-released:
		case <-ctx.Done():
			return errors.New("interrupted; the agent goes on stopping the pods")
		}
	}
	s.Runtime = newFinder(s, s.Logger()).WherePodsAre(ctx)
	return withAgent(s, nil, func(a *agent) error {
		// A machine that has no runtime is spared the wait for one.
		if !a.finder.MayHavePods() {
			return nil
		}
		a.skipDrains()
		a.manager.Halt(systemd.ShutdownDeadline(ctx))
		a.manager.Run(ctx)
		if !a.manager.Halted() {
			return errors.New("some pods may still run; run halt again to finish")
		}
		return nil
	})
}
