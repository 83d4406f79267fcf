// Package systemd is the agent as a unit of systemd.
package systemd

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"berth/internal/agent/watchdog"
	"berth/internal/backoff"
)

const (
	// statusPause makes one update of a burst of changes.
	statusPause = 200 * time.Millisecond
	// pingsPerTimeout lets a loop miss a ping or two on a busy machine.
	pingsPerTimeout = 4
)

// Supervised reports whether systemd listens to this process.
func Supervised() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// Notifier tells systemd how the agent is.
type Notifier struct {
	Changes  <-chan struct{}
	Headline func() string
	Loops    *watchdog.Loops
	Log      *slog.Logger
}

func (n Notifier) send(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		n.Log.Warn("cannot notify systemd", "error", err)
	}
}

// Report says that the agent is ready, and keeps the unit's status line current until ctx ends.
// Ready does not wait for the runtime or the API server, as the agent outlasts their outages.
func (n Notifier) Report(ctx context.Context) {
	shown := n.Headline()
	n.send(daemon.SdNotifyReady + "\nSTATUS=" + shown)
	defer n.send("STATUS=")
	for backoff.Wait(ctx, statusPause) == nil {
		select {
		case <-n.Changes:
		case <-ctx.Done():
		}
		if line := n.Headline(); line != shown {
			shown = line
			n.send("STATUS=" + line)
		}
	}
}

// FeedWatchdog does so for as long as every loop answers, until ctx ends.
func (n Notifier) FeedWatchdog(ctx context.Context) {
	timeout, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		n.Log.Warn("cannot tell whether systemd's watchdog is on", "error", err)
	}
	if timeout == 0 {
		return
	}
	var reported []string
	for {
		stuck := n.Loops.Ping(time.Now())
		if len(stuck) == 0 {
			n.send(daemon.SdNotifyWatchdog)
		} else if !slices.Equal(stuck, reported) {
			n.Log.Error("a loop makes no progress; systemd restarts the agent unless it recovers", "loops", stuck)
		}
		reported = stuck
		if backoff.Wait(ctx, timeout/pingsPerTimeout) != nil {
			return
		}
	}
}
