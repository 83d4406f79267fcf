package steps

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStartSlotIsFreedOnceAndAtItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one := make(StartSlots, 1)
		expectWait := func(want time.Duration) (end func()) {
			t.Helper()
			began := time.Now()
			end, err := one.acquire(t.Context(), time.Second)
			if waited := time.Since(began); err != nil || waited != want {
				t.Fatalf("waited %s, want %s: %v", waited, want, err)
			}
			return end
		}
		expectWait(0)()
		hung := expectWait(0)
		expectWait(time.Second)
		// It must not free the slot of the pod that has taken its place.
		hung()
		expectWait(time.Second)

		dropped, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := one.acquire(dropped, time.Second); err == nil {
			t.Error("a pod that no longer waits got a slot that is taken")
		}
	})
}
