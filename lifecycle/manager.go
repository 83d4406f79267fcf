// Package lifecycle takes each pod from wanted to running to gone.
//
// The Manager gives each pod to one worker. A worker observes the runtime, asks the pure function
// decide for the steps that are due, and runs them; each event makes it do so again.
package lifecycle

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/desired"
	"berth/internal/mailbox"
	"berth/internal/node"
	"berth/lifecycle/internal/confine"
	"berth/lifecycle/internal/images"
)

// Manager runs the node's pods.
type Manager struct {
	*shared
	wishes mailbox.Box[desired.State]
	halt   mailbox.Bell
	// connected is closed once the runtime has answered.
	connected chan struct{}
	running   sync.WaitGroup
	known     map[types.UID]knownPod
	// surveyed is set by the first listing. A later one may be out of date, and admits no pod that has a worker.
	surveyed bool
	halted   bool

	// mu guards Run's writes to workers against other goroutines' reads.
	mu      sync.Mutex
	workers map[types.UID]*worker
}

// NewManager starts nothing.
func NewManager(options Options) *Manager {
	options.Status.SetHealth(runtimePart, errors.New("not connected yet"))
	return &Manager{
		shared: &shared{
			Options: options, turns: newTurns(), finder: images.New(options.Runtime, options.Images, options.Log), doubted: mailbox.NewBell(), events: make(chan workerEvent),
			node: confine.Node{
				Powers: node.FindPowers(), SeccompDir: filepath.Join(options.Owner.Root, "seccomp"),
				MemoryBytes: options.Allocatable.Memory().Value(), MaxPIDs: options.MaxPIDs,
			},
		},
		wishes: mailbox.New[desired.State](), halt: mailbox.NewBell(), connected: make(chan struct{}), workers: map[types.UID]*worker{}, known: map[types.UID]knownPod{},
	}
}

// Connected is closed once the runtime has first answered.
func (m *Manager) Connected() <-chan struct{} { return m.connected }

// Restart stops a pod's containers gracefully and starts them again without back-off. It reports whether the pod is known.
func (m *Manager) Restart(uid types.UID) bool {
	return m.tell(uid, func(w *worker) { w.restart.Ring() })
}

// Retry has every pod try again at once what has failed, as is worth it when an image has been imported.
func (m *Manager) Retry() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.workers {
		w.retry.Ring()
	}
}

// Reconsider has every pod look again at how things stand.
func (m *Manager) Reconsider() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.workers {
		w.changed.Ring()
	}
}

// Update replaces the wanted pods. It never blocks.
func (m *Manager) Update(state desired.State) { m.wishes.Put(state) }

// Run works until ctx ends, and then leaves every container as it is. It also returns when a Halt is over.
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
	loop := m.Loops.Add("pod manager", 0)
	defer loop.Leave()
	surveys := mailbox.New[survey]()
	m.running.Go(func() { m.followRuntime(ctx, surveys.Put) })
	guard, rooms := m.newGuard(), mailbox.New[room]()
	room := guard.note(guard.measureLocally())
	if !untilEmpty {
		m.running.Go(func() { guard.run(ctx, rooms.Put) })
	}

	// Nothing may be decided before both the sources and the runtime have had their say. A halt needs no source.
	var state *desired.State
	var found *survey
	var halt halting
	for {
		select {
		case <-ctx.Done():
			return
		case <-loop.Pings:
			continue
		case wanted := <-m.wishes:
			state = &wanted
		case latest := <-surveys:
			found = &latest
			m.learn(latest)
		case room = <-rooms:
		case event := <-m.events:
			m.hear(event)
		case <-m.halt:
			m.beginHalt(&halt)
		case <-halt.overdue:
			m.abandonHalt(found)
			return
		}
		if found != nil && (state != nil || halt.begun()) {
			m.distribute(ctx, m.wishesFor(state, room), found.outage, halt.begun())
			if untilEmpty && found.outage == "" && len(m.workers) == 0 {
				return
			}
		}
		if halt.begun() && halt.advance(m.known, found != nil && found.outage == "", time.Now()) {
			m.Log.Info("every pod has stopped")
			m.halted = true
			return
		}
	}
}

// learn notes the pods that the node holds, and has every worker look again.
func (m *Manager) learn(found survey) {
	for _, pod := range found.pods {
		if known := m.known[pod.UID]; known.name == "" {
			m.known[pod.UID] = knownPod{source: pod.Source, name: pod.Namespace + "/" + pod.Name, claims: pod.Claims}
		}
		if m.workers[pod.UID] == nil || !m.surveyed {
			known := m.known[pod.UID]
			known.admitted = true
			m.known[pod.UID] = known
		}
	}
	m.surveyed = m.surveyed || found.outage == ""
	for _, uid := range found.traces {
		if _, known := m.known[uid]; !known {
			m.known[uid] = knownPod{}
		}
	}
	m.Reconsider()
}

func (m *Manager) hear(event workerEvent) {
	if known := m.known[event.uid]; !event.exited {
		known.news = event.news
		m.known[event.uid] = known
		return
	}
	delete(m.known, event.uid)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.workers, event.uid)
}

// wishesFor holds every pod if there is no state.
func (m *Manager) wishesFor(state *desired.State, room room) map[types.UID]wish {
	if state != nil {
		noteSources(*state, m.known)
		return assign(*state, m.known, room)
	}
	held := map[types.UID]wish{}
	for uid := range m.known {
		held[uid] = wish{hold: haltDetail}
	}
	return held
}

func (m *Manager) distribute(ctx context.Context, wishes map[types.UID]wish, outage string, halt bool) {
	for uid, wish := range wishes {
		// Until the runtime has said what runs, nobody knows what fits.
		if known := m.known[uid]; m.surveyed && wish.pod != nil && !leaving(wish.pod) && wish.hold == "" && wish.misfit == (misfit{}) {
			known.admitted = true
			m.known[uid] = known
		}
		wish.outage, wish.halt = outage, halt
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
	w := newWorker(m.shared, uid, first)
	m.mu.Lock()
	m.workers[uid] = w
	m.mu.Unlock()
	m.running.Go(func() {
		w.loop = m.Loops.Add("pod "+string(uid), callTimeout)
		defer w.loop.Leave()
		w.run(ctx)
		m.send(ctx, workerEvent{uid: uid, exited: true})
	})
	return w
}

// tell reaches a pod's worker from any goroutine, and reports whether there is one. The message must not block.
func (m *Manager) tell(uid types.UID, message func(*worker)) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.workers[uid]
	if w != nil {
		message(w)
	}
	return w != nil
}
