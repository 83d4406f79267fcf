// Package services keeps the rules and the names of the Services in a cache, whether those are a cluster's or the node's own.
package services

import (
	"context"
	"log/slog"
	"time"

	"berth/internal/backoff"
)

// RetryPolicy is for a call to the kernel or the helper.
func RetryPolicy() backoff.Policy {
	return backoff.Policy{Start: 50 * time.Millisecond, Max: 10 * time.Second}
}

// KeepUp runs a server again whenever it fails.
func KeepUp(ctx context.Context, log *slog.Logger, failure string, serve func() error) {
	for failures := 1; ; failures++ {
		if err := serve(); ctx.Err() == nil {
			WarnNowAndThen(log, failures, failure, err)
		}
		if backoff.Wait(ctx, RetryPolicy().Delay(failures)) != nil {
			return
		}
	}
}

// WarnNowAndThen logs the first failure in a row, and then each that doubles their number.
func WarnNowAndThen(log *slog.Logger, failures int, message string, err error) {
	if failures&(failures-1) == 0 {
		log.Warn(message, "error", err)
	}
}

// Freshness says how far a cache can be trusted.
type Freshness int

const (
	// Incomplete lacks a list.
	Incomplete Freshness = iota
	// Stored has a list from the disk. What the last run left in the kernel or with the helper may be newer.
	Stored
	// Live is as its source has it.
	Live
)

// FreshnessOf is that of a cache which has all its lists or not, and has them from its source or not.
func FreshnessOf(complete, live bool) Freshness {
	switch {
	case !complete:
		return Incomplete
	case !live:
		return Stored
	}
	return Live
}
