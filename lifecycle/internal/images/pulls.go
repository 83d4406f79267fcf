package images

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"berth/runtime"
)

const (
	// stallTimeout frees the slot of a pull that gets no data. It also has to cover unpacking the last layers.
	stallTimeout = 10 * time.Minute
	// reportEvery keeps a fast pull from rewriting its pods' status at each read.
	reportEvery = 250 * time.Millisecond
)

// pulls shares each pull among the containers that want it, and runs a few at a time.
type pulls struct {
	fetch func(context.Context, runtime.PullRequest) (runtime.Image, error)
	slots chan struct{}

	mu     sync.Mutex
	active map[pullKey]*pull
}

// pullKey includes the login, so that no pod gets an image on another's account.
type pullKey struct {
	reference string
	login     runtime.Login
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

func newPulls(parallel int, fetch func(context.Context, runtime.PullRequest) (runtime.Image, error)) *pulls {
	return &pulls{fetch: fetch, slots: make(chan struct{}, parallel), active: map[pullKey]*pull{}}
}

// join waits for the pull, starting it if need be. The last caller to leave cancels it.
func (p *pulls) join(ctx context.Context, request runtime.PullRequest, progress func(string)) (runtime.Image, error) {
	key := pullKey{request.Reference, request.Login}
	p.mu.Lock()
	shared := p.active[key]
	if shared == nil {
		shared = &pull{done: make(chan struct{}), watchers: map[*func(string)]struct{}{}, message: "queued behind other pulls"}
		var own context.Context
		own, shared.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
		p.active[key] = shared
		go p.run(own, key, shared, request)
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

func (p *pulls) run(ctx context.Context, key pullKey, shared *pull, request runtime.PullRequest) {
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
	errStalled := fmt.Errorf("pulling %s: no data for %s", request.Reference, stallTimeout)
	stall := time.AfterFunc(stallTimeout, func() { shared.cancel(errStalled) })
	defer stall.Stop()
	var reported time.Time
	request.Progress = func(progress runtime.Progress) {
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
	request.Progress(runtime.Progress{})
	shared.image, shared.err = p.fetch(ctx, request)
	if errors.Is(context.Cause(ctx), errStalled) {
		shared.err = errStalled
	}
}
