// Package lifecycle takes each pod from wanted to running to gone.
//
// The Manager gives each pod to one worker. A worker observes the runtime, asks the pure function
// decide for the steps that are due, and runs them; each event makes it do so again.
package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/backoff"
	"berth/internal/desired"
	"berth/internal/mailbox"
	"berth/internal/metrics"
	"berth/internal/network"
	"berth/runtime"
	"berth/status"
)

// Network is the part of the pod network that starting a pod needs.
type Network interface {
	Attach(ctx context.Context, pod *v1.Pod, sandboxID, netNS string) error
	Lookup(uid types.UID) *network.Attachment
}

// Collector removes what a pod no longer uses.
type Collector interface {
	HasGarbage(pod runtime.Pod) bool
	Prune(ctx context.Context, pod runtime.Pod) error
	RemoveSandbox(ctx context.Context, uid types.UID, pod runtime.Pod) error
	RemovePod(ctx context.Context, uid types.UID, pod runtime.Pod) error
	Traces() ([]types.UID, error)
}

// Options are the Manager's collaborators and settings.
type Options struct {
	Runtime   runtime.Runtime
	Network   Network
	Collector Collector
	Status    *status.Store
	Metrics   *metrics.Metrics
	Log       *slog.Logger

	Owner runtime.Owner
	// NodeIP is asked each time, as the node may get its address after the agent has started.
	NodeIP func() string
	// ResolvConf is the node's resolver file.
	ResolvConf string
	// BackOff paces the restarts of a container and the retries of a pull.
	BackOff backoff.Policy
	// Resync is how often all is looked at again, as insurance against a lost event.
	Resync time.Duration
}

// Manager runs the node's pods.
type Manager struct {
	options Options
	wishes  mailbox.Box[desired.State]
	// doubted asks for a check of the runtime, after a worker could not reach it.
	doubted mailbox.Bell
	exits   chan types.UID
	running sync.WaitGroup

	// mu guards Run's writes to workers against the runtime's events.
	mu      sync.Mutex
	workers map[types.UID]*worker
	known   map[types.UID]knownPod
}

// NewManager starts nothing.
func NewManager(options Options) *Manager {
	options.Status.SetHealth(runtimePart, errors.New("not connected yet"))
	return &Manager{
		options: options, wishes: mailbox.New[desired.State](), doubted: mailbox.NewBell(), exits: make(chan types.UID),
		workers: map[types.UID]*worker{}, known: map[types.UID]knownPod{},
	}
}

// Update replaces the wanted pods. It never blocks.
func (m *Manager) Update(state desired.State) { m.wishes.Put(state) }

// Run works until ctx ends, and then leaves every container as it is.
func (m *Manager) Run(ctx context.Context) { m.run(ctx, false) }

// Drain stops and removes every pod, gracefully. It is called in place of Run and Update.
func (m *Manager) Drain(ctx context.Context) error {
	m.Update(desired.State{})
	m.run(ctx, true)
	return ctx.Err()
}

func (m *Manager) run(ctx context.Context, untilEmpty bool) {
	defer m.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	surveys := mailbox.New[survey]()
	m.running.Go(func() { m.followRuntime(ctx, surveys.Put) })

	// Nothing may be decided before both the sources and the runtime have had their say.
	var state *desired.State
	var found *survey
	for {
		select {
		case <-ctx.Done():
			return
		case wanted := <-m.wishes:
			state = &wanted
		case latest := <-surveys:
			found = &latest
			m.learn(latest)
		case uid := <-m.exits:
			m.mu.Lock()
			delete(m.workers, uid)
			m.mu.Unlock()
			delete(m.known, uid)
		}
		if state == nil || found == nil {
			continue
		}
		m.distribute(ctx, *state, found.outage)
		if untilEmpty && found.outage == "" && len(m.workers) == 0 {
			return
		}
	}
}

// learn notes the pods that the node holds, and has every worker look again.
func (m *Manager) learn(found survey) {
	for _, pod := range found.pods {
		if known := m.known[pod.UID]; known.name == "" {
			m.known[pod.UID] = knownPod{source: pod.Source, name: pod.Namespace + "/" + pod.Name}
		}
	}
	for _, uid := range found.traces {
		if _, known := m.known[uid]; !known {
			m.known[uid] = knownPod{}
		}
	}
	for _, w := range m.workers {
		w.changed.Ring()
	}
}

func (m *Manager) distribute(ctx context.Context, state desired.State, outage string) {
	for _, pod := range state.Pods {
		m.known[pod.UID] = knownPod{source: sourceOf(pod), name: fullName(pod), everWanted: true}
	}
	for uid, wish := range assign(state, m.known) {
		wish.outage = outage
		w := m.workers[uid]
		if w == nil {
			w = m.startWorker(ctx, uid, wish)
		}
		if wish != w.lastSent {
			w.lastSent = wish
			w.wishes.Put(wish)
		}
	}
}

func (m *Manager) startWorker(ctx context.Context, uid types.UID, first wish) *worker {
	w := newWorker(&m.options, uid, first, m.doubted)
	m.mu.Lock()
	m.workers[uid] = w
	m.mu.Unlock()
	m.running.Go(func() {
		w.run(ctx)
		select {
		case m.exits <- uid:
		case <-ctx.Done():
		}
	})
	return w
}

// notify passes a runtime event to the pod's worker.
func (m *Manager) notify(uid types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.workers[uid]; w != nil {
		w.changed.Ring()
	}
}
