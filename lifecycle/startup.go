package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"berth/internal/mailbox"
)

const (
	// firstSyncTimeout keeps one hung container from holding up the answers about all other pods.
	firstSyncTimeout = 3 * time.Second
	// startupTimeout is how long a request waits for an agent that has just started.
	startupTimeout = 10 * time.Second
)

// startup is the time from the agent's start until the status store has the pods that the agent has found.
type startup struct {
	// firstSyncs counts the workers of the Manager's first pass that have published nothing yet.
	firstSyncs sync.WaitGroup
	// firstPassOver belongs to the goroutine of Run.
	firstPassOver bool
	done          chan struct{}
}

// addWorker returns what the worker calls after each sync.
func (s *startup) addWorker() (synced func()) {
	if s.firstPassOver {
		return func() {}
	}
	s.firstSyncs.Add(1)
	return sync.OnceFunc(s.firstSyncs.Done)
}

// notePass is called after each pass over all pods.
func (s *startup) notePass() {
	if s.firstPassOver {
		return
	}
	s.firstPassOver = true
	finish := sync.OnceFunc(func() { close(s.done) })
	overdue := time.AfterFunc(firstSyncTimeout, finish)
	go func() {
		s.firstSyncs.Wait()
		overdue.Stop()
		finish()
	}()
}

// AwaitPods is for whoever is about to look for a pod. Until it returns nil, one that the status store lacks may well run.
func (m *Manager) AwaitPods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	select {
	case <-m.startup.done:
	case <-ctx.Done():
	}
	switch {
	case mailbox.IsClosed(m.startup.done):
		return nil
	case !mailbox.IsClosed(m.Connected()):
		return errors.New("the agent does not know its pods yet, as the container runtime has not answered; berth-agent doctor checks it")
	}
	return errors.New("the agent does not know its pods yet, as it is still reading its manifests; try again")
}
