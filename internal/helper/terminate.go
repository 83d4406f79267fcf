package helper

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"berth/internal/helper/ingress"
	"berth/internal/mailbox"
)

const (
	// successorTimeout is how long the agent may take to start another helper after SIGTERM.
	successorTimeout = 3 * time.Second
	// terminateTimeout is how long requests may go on after that.
	terminateTimeout = 5 * time.Second
)

// leaveOnSIGTERM returns a context that ends when there is no more time for what the helper has begun.
func (h *helper) leaveOnSIGTERM(signals <-chan os.Signal) context.Context {
	started := time.Now()
	alive, giveUp := context.WithCancel(context.Background())
	go func() {
		defer giveUp()
		<-signals
		close(h.leaving)
		replaced := h.awaitSuccessor(started)
		ctx, cancel := context.WithTimeout(alive, terminateTimeout)
		defer cancel()
		if replaced {
			<-ctx.Done()
			return
		}
		// New connections wait for the next helper. Names and logs go on meanwhile.
		h.ingress.with(func(server *ingress.Server) { server.Stop(ctx) })
		// Dying of the signal has systemd start the helper again. A process may always signal itself.
		signal.Reset(syscall.SIGTERM)
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}()
	return alive
}

// awaitSuccessor lets an agent that is there replace the helper as in an upgrade, which loses no question and delays no connection.
func (h *helper) awaitSuccessor(started time.Time) bool {
	// The agent may have yet to greet a helper that it has just started.
	if h.greeted.Load() > 0 || time.Since(started) < time.Second {
		select {
		case <-h.resigned:
		case <-time.After(successorTimeout):
		}
	}
	return mailbox.IsClosed(h.resigned)
}
