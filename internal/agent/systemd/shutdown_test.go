package systemd

import (
	"testing"
	"time"
)

func TestThePodsGetMostOfAShutdownsTime(t *testing.T) {
	for properties, want := range map[string]time.Duration{
		"Job=7\nJobTimeoutUSec=30min":    25 * time.Minute,
		"JobTimeoutUSec=2h 5min\nJob=7":  2 * time.Hour,
		"Job=7\nJobTimeoutUSec=1min 30s": 45 * time.Second,
		"Job=7\nJobTimeoutUSec=infinity": 0,
		"Job=\nJobTimeoutUSec=30min":     0,
		"":                               0,
	} {
		if got, limited := timeForPods(properties); got != want || limited != (want > 0) {
			t.Errorf("%q: got %s (limited: %v), want %s", properties, got, limited, want)
		}
	}
}
