package registry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

type brokenWatches struct{ storage.Interface }

func (brokenWatches) Watch(context.Context, string, storage.ListOptions) (watch.Interface, error) {
	return watch.NewEmptyWatch(), nil
}

func TestWatchesThatBreakAtOnceAreSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := paceWatches(brokenWatches{})
		start := time.Now()
		var began []time.Duration
		for range 4 {
			if _, err := store.Watch(t.Context(), "/pods", storage.ListOptions{}); err != nil {
				t.Fatal(err)
			}
			began = append(began, time.Since(start))
		}
		if want := []time.Duration{0, 0, 500 * time.Millisecond, time.Second}; !slices.Equal(began, want) {
			t.Errorf("the watches began after %v, want %v", began, want)
		}

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if _, err := store.Watch(ctx, "/pods", storage.ListOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("a watch that was given up while it waited: %v", err)
		}
	})
}
