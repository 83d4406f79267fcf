package reconcile

import (
	"log/slog"
	"testing"
	"time"

	"berth/internal/controller/cache"
)

type idle struct{}

func (idle) Watch(func(cache.Key))                    {}
func (idle) Plan(cache.Key, time.Time, *Failure) Plan { return Plan{} }

func TestOnlyThePickedRefusalsAreRetriedAtOnce(t *testing.T) {
	loop := NewLoop[cache.Key](idle{}, Syncer{}, slog.New(slog.DiscardHandler))
	defer loop.queue.ShutDown()
	picked := cache.Key{Namespace: "a", Name: "web"}
	loop.worker.failures = map[cache.Key]retryState{picked: {}, {Namespace: "b", Name: "web"}: {}}
	loop.RetryRefused(func(key cache.Key) bool { return key.Namespace == "a" })
	if count := loop.queue.Len(); count != 1 {
		t.Fatalf("%d keys are due", count)
	}
	if key, _ := loop.queue.Get(); key != picked {
		t.Errorf("%s is due", key)
	}
}
