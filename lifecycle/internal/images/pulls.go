package images

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"berth/internal/agent/image/credentials"
	"berth/runtime"
)

const (
	// stallTimeout frees the slot of a pull that gets no data. It also has to cover unpacking the last layers.
	stallTimeout = 10 * time.Minute
	// reportEvery keeps a fast pull from rewriting its pods' status at each read.
	reportEvery = 250 * time.Millisecond
)

// fetchFunc does the work of a pull. progress must be called as data arrives.
type fetchFunc func(ctx context.Context, key pullKey, progress func(runtime.Progress)) (runtime.Image, error)

// pulls shares each pull among the containers that want it, and runs a few at a time.
type pulls struct {
	fetch fetchFunc
	slots chan struct{}

	mu     sync.Mutex
	active map[pullKey]*pull
}

// pullKey includes the login, so that no pod gets an image on another's account.
type pullKey struct {
	reference string
	login     credentials.Login
	// privateRepository is the reference's repository if the login is a pod's, and otherwise empty.
	privateRepository string
}

type pull struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
	image  runtime.Image
	err    error

	// These are guarded by pulls.mu.
	watchers map[*func(string)]struct{}
	message  string
}

func newPulls(parallel int, fetch fetchFunc) *pulls {
	return &pulls{fetch: fetch, slots: make(chan struct{}, parallel), active: map[pullKey]*pull{}}
}

// join waits for the pull, starting it if need be. The last caller to leave cancels it.
func (p *pulls) join(ctx context.Context, key pullKey, progress func(string)) (runtime.Image, error) {
	p.mu.Lock()
	shared := p.active[key]
	if shared == nil {
		shared = &pull{done: make(chan struct{}), watchers: map[*func(string)]struct{}{}, message: "queued behind other pulls"}
		var own context.Context
		own, shared.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		p.active[key] = shared
		go p.run(own, key, shared)
	}
	shared.watchers[&progress] = struct{}{}
	progress(shared.message)
	p.mu.Unlock()

	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(shared.watchers, &progress)
		if len(shared.watchers) == 0 {
			shared.cancel(nil)
			p.retire(key, shared)
		}
	}()
	select {
	case <-shared.done:
		return shared.image, shared.err
	case <-ctx.Done():
		return runtime.Image{}, ctx.Err()
	}
}

// retire keeps later callers from joining a pull that has ended.
func (p *pulls) retire(key pullKey, ended *pull) {
	if p.active[key] == ended {
		delete(p.active, key)
	}
}

func (p *pulls) run(ctx context.Context, key pullKey, shared *pull) {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.retire(key, shared)
		close(shared.done)
	}()
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		shared.err = ctx.Err()
		return
	}
	errStalled := fmt.Errorf("pulling %s: no data for %s", key.reference, stallTimeout)
	stall := time.AfterFunc(stallTimeout, func() { shared.cancel(errStalled) })
	defer stall.Stop()
	var reported time.Time
	report := func(progress runtime.Progress) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if time.Since(reported) < reportEvery {
			return
		}
		reported = time.Now()
		shared.message = "pulling"
		stall.Reset(stallTimeout)
		if progress.Total > 0 {
			shared.message = fmt.Sprintf("pulled %.1f of %.1f MiB", float64(progress.Done)/(1<<20), float64(progress.Total)/(1<<20))
		}
		for watcher := range shared.watchers {
			(*watcher)(shared.message)
		}
	}
	report(runtime.Progress{})
	shared.image, shared.err = p.fetch(ctx, key, report)
	if errors.Is(context.Cause(ctx), errStalled) {
		shared.err = errStalled
	}
}
