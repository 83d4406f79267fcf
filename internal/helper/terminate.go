package helper

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"berth/internal/helper/ingress"
)

// terminateTimeout is how long requests may go on after SIGTERM. New connections wait meanwhile, for the next helper.
const terminateTimeout = 5 * time.Second

// finishRequestsOnSIGTERM then dies of the signal, so that systemd starts the helper again. Names and logs go on until then.
func (h *helper) finishRequestsOnSIGTERM() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	go func() {
		<-signals
		ctx, cancel := context.WithTimeout(context.Background(), terminateTimeout)
		defer cancel()
		h.ingress.with(func(server *ingress.Server) { server.Stop(ctx) })
		signal.Reset(syscall.SIGTERM)
		// A process may always signal itself.
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}()
}
