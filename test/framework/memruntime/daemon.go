// Package memruntime is a container runtime that keeps all in memory, for simulating many nodes.
// It has no namespaces, file systems or limits, and its caller says what a program does.
package memruntime

import (
	"context"
	"io"
	"sync"
	"syscall"

	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
)

// Version is that of every Daemon.
const Version = "1.0"

// Command is a program to run. Stdin may be nil.
type Command struct {
	Args, Env      []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Process is a running Command.
type Process interface {
	Signal(syscall.Signal)
	// Wait is called once, and returns when all output has been written.
	Wait() (exitCode int32)
}

// World is what lies outside a Daemon.
type World interface {
	// Launch must not wait for the program's output to be taken.
	Launch(Command) (Process, error)
	Fetch(ctx context.Context, reference string) (ImageContents, error)
}

// Daemon is one node's runtime.
type Daemon struct {
	world World

	mu         sync.Mutex
	down       bool
	serial     int
	images     map[string]ImageContents
	pods       map[types.UID]*pod
	containers map[string]*container
	watchers   map[*watcher]bool
}

type pod struct {
	sandbox    *runtime.Sandbox
	containers []*container
}

type watcher struct {
	owner   runtime.Owner
	changed func(types.UID)
	ended   chan error
}

// New returns an empty Daemon.
func New(world World) *Daemon {
	return &Daemon{
		world: world, images: map[string]ImageContents{}, pods: map[types.UID]*pod{}, containers: map[string]*container{}, watchers: map[*watcher]bool{},
	}
}

// SetDown has every call fail with runtime.ErrUnavailable, or work again. Containers keep running.
func (d *Daemon) SetDown(down bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.down = down
	if down {
		for w := range d.watchers {
			d.endWatch(w, runtime.ErrUnavailable)
		}
	}
}

func (d *Daemon) endWatch(w *watcher, cause error) {
	if d.watchers[w] {
		delete(d.watchers, w)
		w.ended <- cause
	}
}

func (d *Daemon) announce(labels runtime.PodLabels) {
	for w := range d.watchers {
		if w.owner.Owns(labels) {
			w.changed(labels.UID)
		}
	}
}

// call runs work with the Daemon to itself.
func (d *Daemon) call(ctx context.Context, work func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return runtime.ErrUnavailable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}

// client is a Daemon as one agent sees it.
type client struct {
	*Daemon
	owner runtime.Owner
}

// Connect returns the runtime for one agent.
func (d *Daemon) Connect(owner runtime.Owner) runtime.Runtime { return client{d, owner} }

func (client) Name() string { return "memory" }

// Dismantle has nothing to remove, as this runtime makes nothing that pods share.
func (c client) Dismantle(ctx context.Context) error {
	return c.call(ctx, func() error { return nil })
}

func (client) Close() error { return nil }

func (c client) Version(ctx context.Context) (string, error) {
	return Version, c.call(ctx, func() error { return nil })
}

func (c client) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	w := &watcher{owner: c.owner, changed: changed, ended: make(chan error, 1)}
	if err := c.call(ctx, func() error { c.watchers[w] = true; return nil }); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.endWatch(w, ctx.Err())
	})
	return w.ended, nil
}

func (c client) Pods(ctx context.Context) (pods []runtime.PodLabels, err error) {
	err = c.call(ctx, func() error {
		for uid := range c.pods {
			if seen := c.view(uid); seen.Sandbox != nil {
				pods = append(pods, seen.Sandbox.Labels)
			} else if len(seen.Containers) > 0 {
				pods = append(pods, seen.Containers[0].Labels.Pod)
			}
		}
		return nil
	})
	return pods, err
}

func (c client) Inspect(ctx context.Context, uid types.UID) (seen runtime.Pod, err error) {
	err = c.call(ctx, func() error { seen = c.view(uid); return nil })
	return seen, err
}

func (c client) view(uid types.UID) (seen runtime.Pod) {
	p := c.pods[uid]
	if p == nil {
		return seen
	}
	if p.sandbox != nil && c.owner.Owns(p.sandbox.Labels) {
		seen.Sandbox = new(*p.sandbox)
	}
	for _, run := range p.containers {
		if c.owner.Owns(run.Labels.Pod) {
			seen.Containers = append(seen.Containers, run.Container)
		}
	}
	return seen
}
