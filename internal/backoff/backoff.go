// Package backoff computes doubling delays.
package backoff

import (
	"context"
	"time"
)

// Policy doubles a delay from Start up to Max.
type Policy struct {
	Start, Max time.Duration
}

// Delay is the wait after the given number of consecutive failures. No failure means no wait.
func (p Policy) Delay(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	delay := p.Start
	for ; failures > 1 && delay > 0 && delay < p.Max; failures-- {
		delay *= 2
	}
	return min(delay, p.Max)
}

// Wait blocks for the delay, or returns the context's error when that ends first.
func Wait(ctx context.Context, delay time.Duration) error {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
