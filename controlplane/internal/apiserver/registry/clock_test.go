package registry

import (
	"testing"
	"time"
)

func TestOnlyLongWaitsEndOnAWholeSecond(t *testing.T) {
	const ms = time.Millisecond
	now := time.Unix(100, 0).Add(300 * ms)
	for wait, want := range map[time.Duration]time.Duration{100 * ms: 100 * ms, 1000 * ms: 700 * ms, 1250 * ms: 1700 * ms} {
		if got := aligned(now, wait); got != want {
			t.Errorf("a wait of %s: got %s, want %s", wait, got, want)
		}
	}
}
