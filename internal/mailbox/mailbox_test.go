package mailbox

import (
	"sync"
	"testing"
)

func TestPutReplacesTheUnreadValue(t *testing.T) {
	box := New[string]()
	box.Put("old")
	box.Put("new")
	if got := <-box; got != "new" || len(box) != 0 {
		t.Errorf("got %q with %d left, want only the new value", got, len(box))
	}
}

func TestAReaderNeverGoesBackAndGetsTheLastValue(t *testing.T) {
	const last = 10_000
	box := New[int]()
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for value := range last {
			box.Put(value + 1)
		}
	})
	for seen := 0; seen != last; {
		value := <-box
		if value <= seen {
			t.Fatalf("got %d after %d", value, seen)
		}
		seen = value
	}
}

func TestManyNotificationsWakeOnce(t *testing.T) {
	signal := NewSignal()
	var senders sync.WaitGroup
	for range 8 {
		senders.Go(signal.Notify)
	}
	senders.Wait()
	if len(signal) != 1 {
		t.Errorf("%d wake-ups wait, want 1", len(signal))
	}
}
