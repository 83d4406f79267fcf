package podconfig

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
	"berth/podconfig/internal/sourcetest"
)

// testOptions put the timers out of reach, so that only events can make a test pass.
func testOptions(t *testing.T) Options {
	return Options{NodeName: "node", StateDir: t.TempDir(), RescanInterval: time.Hour, PollInterval: time.Hour, Log: slog.New(slog.DiscardHandler)}
}

// images sums up a state by the image of each pod.
func images(state desired.State) string {
	var all []string
	for _, pod := range state.Pods {
		all = append(all, pod.Spec.Containers[0].Image)
	}
	return strings.Join(all, " ")
}

// running is a Sources at work.
type running struct {
	*Sources
	t      *testing.T
	states mailbox.Box[desired.State]
	last   *desired.State
	stop   func()
}

func start(t *testing.T, options Options) *running {
	t.Helper()
	sources, err := New(options)
	sourcetest.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var done sync.WaitGroup
	r := &running{Sources: sources, t: t, states: mailbox.New[desired.State](), stop: func() { cancel(); done.Wait() }}
	done.Go(func() { sources.Run(ctx, r.states.Put) })
	t.Cleanup(r.stop)
	return r
}

// await waits for a state with these images and one source that is not synced for the given reason, or none if that is "".
func (r *running) await(wantImages, wantReason string) {
	r.t.Helper()
	for timeout := time.After(20 * time.Second); ; {
		if r.last != nil && images(*r.last) == wantImages {
			reason := r.last.NotSynced[desired.SourceFile].Reason + r.last.NotSynced[desired.SourceHTTP].Reason
			if (reason == "") == (wantReason == "") && strings.Contains(reason, wantReason) {
				return
			}
		}
		select {
		case state := <-r.states:
			r.last = &state
		case <-timeout:
			r.t.Fatalf("never saw images %q with the reason %q; reports: %+v", wantImages, wantReason, r.Reports())
		}
	}
}
