package lifecycle

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitPods(t *testing.T) {
	for name, test := range map[string]struct {
		connected bool
		// firstSyncs has how long each worker of the first pass takes. Without any, there is no pass.
		firstSyncs []time.Duration
		wantWait   time.Duration
		wantError  string
	}{
		"the slowest worker":   {connected: true, firstSyncs: []time.Duration{0, time.Second}, wantWait: time.Second},
		"a hung container":     {connected: true, firstSyncs: []time.Duration{0, time.Minute}, wantWait: firstSyncTimeout},
		"a hung directory":     {connected: true, wantWait: startupTimeout, wantError: "still reading its manifests"},
		"a runtime that hangs": {wantWait: startupTimeout, wantError: "the container runtime has not answered"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &Manager{startup: &startup{done: make(chan struct{})}, watcher: &runtimeWatcher{connected: make(chan struct{})}}
				if test.connected {
					close(m.watcher.connected)
				}
				for _, delay := range test.firstSyncs {
					time.AfterFunc(delay, m.startup.addWorker())
				}
				if len(test.firstSyncs) > 0 {
					m.startup.notePass()
				}
				began := time.Now()
				err := m.AwaitPods(t.Context())
				if waited := time.Since(began); waited != test.wantWait {
					t.Errorf("waited %s, want %s", waited, test.wantWait)
				}
				if (err == nil) != (test.wantError == "") || err != nil && !strings.Contains(err.Error(), test.wantError) {
					t.Errorf("got the error %v, want %q", err, test.wantError)
				}
				m.startup.firstSyncs.Wait()
			})
		})
	}
}
