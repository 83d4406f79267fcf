// Package heaptrim gives memory back when a burst of work is over. Go would keep as much again as is in use, for the next.
package heaptrim

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	checkInterval = 5 * time.Second
	// A program is quiet when it allocates less than quietBytes between two checks.
	quietBytes = 1 << 20
	// worthBytes is how much it must have allocated since the last trim.
	worthBytes = 8 << 20
)

// Run works until ctx ends.
func Run(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for checked, trimmed := uint64(0), uint64(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-checked < quietBytes && total-trimmed > worthBytes {
			debug.FreeOSMemory()
			trimmed = total
		}
		checked = total
	}
}
