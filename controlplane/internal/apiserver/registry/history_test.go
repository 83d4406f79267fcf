package registry

import (
	"testing"
	"time"
)

func TestTheMeterKeepsWhatTheCacheKeeps(t *testing.T) {
	var m historyMeter
	now := time.Unix(1e9, 0)
	for _, phase := range []struct {
		name   string
		events int
		apart  time.Duration
		held   int
	}{
		{"slow writes", 1000, time.Second, 100},
		{"a burst", 1000, time.Millisecond, 1075},
		{"slow writes again", 5000, time.Minute, 100},
		{"a flood", 300_000, time.Microsecond, mostEventsKept},
	} {
		for range phase.events {
			now = now.Add(phase.apart)
			if m.add(1, now) {
				t.Fatalf("%s: a check is due for %d bytes", phase.name, m.held())
			}
		}
		if m.held() != phase.held {
			t.Errorf("%s: %d events are held, and not %d", phase.name, m.held(), phase.held)
		}
	}
}
