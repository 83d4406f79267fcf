// Package stall lets a write that waits for a slow webhook give up what other writes wait for, such as its place under a
// concurrency limit. A broken webhook then holds up only the writes that it matches.
package stall

import (
	"context"
	"sync"
	"time"
)

const (
	// Threshold is how long a call may take before it counts as stalled.
	Threshold = 500 * time.Millisecond
	// Timeout bounds a stalled write. It leaves a webhook its 30 s, after which its failure policy may let the write go on.
	Timeout = 40 * time.Second
)

type key struct{}

// Notify has a function called once, at the first Report for the returned context or for one that is made from it.
// The caller can call the returned function to the same end, as when the write is over.
func Notify(ctx context.Context, stalled func()) (context.Context, func()) {
	once := sync.OnceFunc(stalled)
	return context.WithValue(ctx, key{}, func() {
		once()
		Report(ctx)
	}), once
}

// Report says that the context's write has stalled.
func Report(ctx context.Context) {
	if report, watched := ctx.Value(key{}).(func()); watched {
		report()
	}
}

// ReportUnlessDone calls Report after Threshold. done returns whether it came in time to prevent that.
func ReportUnlessDone(ctx context.Context) (done func() bool) {
	return time.AfterFunc(Threshold, func() { Report(ctx) }).Stop
}
