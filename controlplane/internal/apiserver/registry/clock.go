package registry

import (
	"time"

	"k8s.io/utils/clock"
)

// alignedClock has the watch caches wake together. Each looks for due bookmarks about once a second, at a random moment,
// and waking up is most of what an idle server does.
type alignedClock struct{ clock.RealClock }

func (c alignedClock) NewTimer(wait time.Duration) clock.Timer {
	return alignedTimer{c.RealClock.NewTimer(aligned(time.Now(), wait))}
}

type alignedTimer struct{ clock.Timer }

func (t alignedTimer) Reset(wait time.Duration) bool { return t.Timer.Reset(aligned(time.Now(), wait)) }

// aligned has a wait of a second or more end at the nearest whole second. Shorter ones hold up requests, and stay as they are.
func aligned(now time.Time, wait time.Duration) time.Duration {
	if wait < time.Second {
		return wait
	}
	return now.Add(wait).Round(time.Second).Sub(now)
}
