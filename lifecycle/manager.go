// Package lifecycle takes each pod from wanted to running to gone.
//
// The Manager gives each pod to one worker. A worker observes the runtime, asks the pure function
// decide for the steps that are due, and runs them; each event makes it do so again.
package lifecycle

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
	"berth/runtime"
)

// Manager runs the node's pods.
type Manager struct {
	// shared is not embedded, which would export its fields.
	shared *shared
	crew   *crew
	wishes mailbox.Box[desired.State]
	halt   mailbox.Signal
	// inventories carries the guard's requests.
	inventories chan chan<- *inventory
	// connected is closed once the runtime has answered.
	connected chan struct{}
	running   sync.WaitGroup
	known     map[types.UID]knownPod
	// surveyed is set by the first listing. A later one may be out of date, and admits no pod that has a worker.
	surveyed bool
	halted   bool
}

// NewManager starts nothing.
func NewManager(options Options) *Manager {
	options.Status.SetHealth(runtimePart, errors.New("not connected yet"))
	return &Manager{
		shared: newShared(options), crew: newCrew(), known: map[types.UID]knownPod{},
		wishes: mailbox.New[desired.State](), halt: mailbox.NewSignal(), connected: make(chan struct{}),
		inventories: make(chan chan<- *inventory),
	}
}

// Connected is closed once the runtime has first answered.
func (m *Manager) Connected() <-chan struct{} { return m.connected }

// Restart stops a pod's containers gracefully and starts them again without back-off. It reports whether the pod is known.
func (m *Manager) Restart(uid types.UID) bool {
	w := m.crew.of(uid)
	if w != nil {
		w.restart.Notify()
	}
	return w != nil
}

// Retry has every pod try again at once what has failed, as is worth it when an image has been imported.
func (m *Manager) Retry() {
	for _, w := range m.crew.all() {
		w.retry.Notify()
	}
}

// Reconsider has every pod look again at how things stand.
func (m *Manager) Reconsider() {
	for _, w := range m.crew.all() {
		w.changed.Notify()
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
	loop := m.shared.Loops.Add("pod manager", 0)
	defer loop.Leave()
	surveys := mailbox.New[survey]()
	m.running.Go(func() { m.followRuntime(ctx, surveys.Put) })
	guard, rooms := newGuard(m.shared, m.crew), mailbox.New[room]()
	room := guard.note(guard.measureShortages())
	if !untilEmpty {
		m.running.Go(func() { guard.run(ctx, m.connected, m.askInventory, rooms.Put) })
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
		case answer := <-m.inventoryRequests(state, halt.begun()):
			answer <- m.takeInventory(*state)
			continue
		case wanted := <-m.wishes:
			state = &wanted
		case latest := <-surveys:
			found = &latest
			m.learn(latest)
		case room = <-rooms:
		case event := <-m.shared.events:
			m.hear(event)
		case <-m.halt:
			m.beginHalt(&halt)
		case <-halt.overdue:
			m.abandonHalt(found)
			return
		}
		if found != nil && (state != nil || halt.begun()) {
			m.distribute(ctx, m.wishesFor(state, room), found.outage, halt.begun())
			if untilEmpty && found.outage == "" && len(m.crew.all()) == 0 {
				return
			}
		}
		if halt.begun() && halt.advance(m.known, found != nil && found.outage == "", time.Now()) {
			m.shared.Log.Info("every pod has stopped")
			m.halted = true
			return
		}
	}
}

// learn notes the pods that the node holds, and has every worker look again.
func (m *Manager) learn(found survey) {
	for _, pod := range found.pods {
		known := m.known[pod.UID]
		if known.name == "" {
			known = knownPod{source: pod.Source, name: m.presentName(pod), claims: pod.Claims, hostNetwork: pod.HostNetwork}
		}
		known.admitted = known.admitted || m.crew.of(pod.UID) == nil || !m.surveyed
		m.known[pod.UID] = known
	}
	m.surveyed = m.surveyed || found.outage == ""
	for _, uid := range found.traces {
		if _, known := m.known[uid]; !known {
			m.known[uid] = knownPod{}
		}
	}
	m.Reconsider()
}

// presentName gives a static pod from before the node was renamed the name of its successor, which then waits for it.
func (m *Manager) presentName(pod runtime.PodLabels) string {
	name := pod.Name
	if written, static := strings.CutSuffix(name, "-"+pod.Owner.Node); static && pod.Source != desired.SourceAPI {
		name = written + "-" + m.shared.Owner.Node
	}
	return pod.Namespace + "/" + name
}

func (m *Manager) hear(event workerEvent) {
	if known := m.known[event.uid]; !event.exited {
		known.news = event.news
		m.known[event.uid] = known
		return
	}
	delete(m.known, event.uid)
	m.crew.remove(event.uid)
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
		w := m.crew.of(uid)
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
	m.crew.add(w)
	m.running.Go(func() {
		w.loop = m.shared.Loops.Add("pod "+string(uid), callTimeout)
		defer w.loop.Leave()
		w.run(ctx)
		m.shared.send(ctx, workerEvent{uid: uid, exited: true})
	})
	return w
}
