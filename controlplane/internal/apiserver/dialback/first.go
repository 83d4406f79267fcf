package dialback

import (
	"context"
	"errors"
	"net"
	"time"
)

// attempt is one way to a connection, which must outlast the context.
type attempt func(context.Context) (net.Conn, error)

type outcome struct {
	conn net.Conn
	err  error
}

// first returns the first connection that an attempt makes, or all errors once all have ended.
// Each begins when one before it has failed, or else after the delay. There must be at least one.
func first(ctx context.Context, delay time.Duration, attempts ...attempt) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes, won := make(chan outcome), make(chan struct{})
	var errs []error
	for begun := 0; len(errs) < len(attempts); {
		var next <-chan time.Time
		if begun < len(attempts) {
			go attempts[begun].report(ctx, outcomes, won)
			begun++
			next = time.After(delay)
		}
		select {
		case <-next:
		case ended := <-outcomes:
			if ended.err == nil {
				close(won)
				return ended.conn, nil
			}
			errs = append(errs, ended.err)
		}
	}
	return nil, errors.Join(errs...)
}

// report closes a connection that comes too late.
func (a attempt) report(ctx context.Context, outcomes chan<- outcome, won <-chan struct{}) {
	conn, err := a(ctx)
	select {
	case outcomes <- outcome{conn, err}:
	case <-won:
		if err == nil {
			_ = conn.Close()
		}
	}
}
