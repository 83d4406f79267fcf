package backoff

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	policy := Policy{Start: 10 * time.Second, Max: 5 * time.Minute}
	for failures, seconds := range map[int]time.Duration{-1: 0, 0: 0, 1: 10, 2: 20, 5: 160, 6: 300, math.MaxInt: 300} {
		if got := policy.Delay(failures); got != seconds*time.Second {
			t.Errorf("Delay(%d) = %v, want %v", failures, got, seconds*time.Second)
		}
	}
	if got := (Policy{Start: time.Minute, Max: time.Second}).Delay(1); got != time.Second {
		t.Errorf("with Start above Max, Delay(1) = %v, want Max", got)
	}
}

func TestWaitEndsWithTheDelayOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		start := time.Now()
		if err := Wait(ctx, time.Minute); err != nil || time.Since(start) != time.Minute {
			t.Errorf("first Wait = %v after %v", err, time.Since(start))
		}
		if err := Wait(ctx, time.Minute); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 90*time.Second {
			t.Errorf("second Wait = %v after %v", err, time.Since(start))
		}
	})
}
