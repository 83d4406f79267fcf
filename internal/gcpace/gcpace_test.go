package gcpace

import (
	"runtime"
	"testing"
	"time"
)

func TestOnlyASmallHeapThatIsSeldomCollectedIsCollectedEarly(t *testing.T) {
	pace, now := newPacer(), time.Now()
	expect := func(what string, live uint64, want int) {
		t.Helper()
		if got := pace.nextPercent(live, now); got != want {
			t.Errorf("%s: got %d%%, want %d%%", what, got, want)
		}
	}
	expect("a large heap", smallHeap+1, defaultPercent)
	for range earlyBurst {
		expect("a small heap", smallHeap, earlyPercent)
	}
	expect("a small heap under load", smallHeap, defaultPercent)
	now = now.Add(earlyInterval)
	expect("the same after a pause", smallHeap, earlyPercent)
}

func TestACollectionIsNoticed(t *testing.T) {
	collected := nextCollection()
	runtime.GC()
	select {
	case <-collected:
	case <-time.After(time.Minute):
		t.Fatal("the channel is still open")
	}
}
