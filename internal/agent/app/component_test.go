package app

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

type recorder struct {
	mu     sync.Mutex
	events []string
}

func (r *recorder) add(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

func (r *recorder) component(name string, ready <-chan struct{}) component {
	return component{name: name, ready: ready, run: infallible(func(ctx context.Context) {
		r.add("+" + name)
		<-ctx.Done()
		r.add("-" + name)
	})}
}

func (r *recorder) expect(t *testing.T, want string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.events, " "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestComponentsStartInOrderAndStopInReverse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var r recorder
		aReady, bReady := make(chan struct{}), make(chan struct{})
		result := make(chan error)
		go func() {
			result <- runComponents(ctx, []component{r.component("a", aReady), r.component("b", bReady), r.component("c", nil)})
		}()
		r.expect(t, "+a")
		close(aReady)
		r.expect(t, "+a +b")
		close(bReady)
		r.expect(t, "+a +b +c")
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
		r.expect(t, "+a +b +c -c -b -a")
	})
}

func TestAFailureStopsTheEarlierComponentsAndStartsNoLaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		failure := errors.New("no port")
		failing := component{name: "server", ready: make(chan struct{}), run: func(context.Context) error { return failure }}
		err := runComponents(t.Context(), []component{r.component("a", nil), failing, r.component("c", nil)})
		if !errors.Is(err, failure) || err.Error() != "running the server: no port" {
			t.Errorf("got %v", err)
		}
		r.expect(t, "+a -a")
	})
}
