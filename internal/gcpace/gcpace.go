// Package gcpace collects a small heap early. Objects that last are scattered among the garbage of their time, so a program
// keeps about as many pages as its heap had at its largest, even after heaptrim has run.
package gcpace

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"golang.org/x/time/rate"
)

const (
	earlyPercent   = 25
	defaultPercent = 100
	// smallHeap is the most live bytes that are collected early. Beyond it, a collection costs too much.
	smallHeap = 32 << 20
	// Early collections are rationed, so that a busy program runs at Go's own pace. The burst covers a start.
	earlyInterval = 2 * time.Second
	earlyBurst    = 25
)

// pacer chooses when the next collection comes.
type pacer struct{ early *rate.Limiter }

func newPacer() pacer { return pacer{rate.NewLimiter(rate.Every(earlyInterval), earlyBurst)} }

func (p pacer) nextPercent(liveBytes uint64, now time.Time) int {
	if liveBytes <= smallHeap && p.early.AllowN(now, 1) {
		return earlyPercent
	}
	return defaultPercent
}

// Run works until ctx ends. It leaves a GOGC of the user's alone.
func Run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	pace := newPacer()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for percent := defaultPercent; ; {
		metrics.Read(live)
		// Setting it stops every goroutine for a moment.
		if next := pace.nextPercent(live[0].Value.Uint64(), time.Now()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-nextCollection():
		}
	}
}

// nextCollection returns a channel that is closed after it.
func nextCollection() <-chan struct{} {
	collected := make(chan struct{})
	// An object with a pointer is never packed together with others, which could keep it alive.
	runtime.AddCleanup(new(*int), func(collected chan struct{}) { close(collected) }, collected)
	return collected
}
