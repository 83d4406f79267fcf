package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"berth/internal/backoff"
)

// portTimeout outlasts a child of the last agent, which holds a copy of every socket from its fork until its exec.
const portTimeout = 5 * time.Second

// listen names the flag in its error.
func (a *agent) listen(ctx context.Context, address, flag string) (net.Listener, error) {
	ctx, cancel := context.WithTimeout(ctx, portTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return listener, nil
		}
		inUse := errors.Is(err, syscall.EADDRINUSE)
		if inUse && failures == 1 {
			a.log.Info("waiting for a port that is in use", "address", address, "timeout", portTimeout)
		}
		if !inUse || backoff.Wait(ctx, backoff.Policy{Start: 5 * time.Millisecond, Max: 100 * time.Millisecond}.Delay(failures)) != nil {
			return nil, fmt.Errorf("%w; choose another %s", err, flag)
		}
	}
}
