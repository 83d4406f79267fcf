// Package lifecycle takes each pod from desired to running to gone.
//
// The Manager works out each pod's desired state and gives it to one worker. A worker observes the runtime,
// asks the pure function plan.Decide for the steps that are due, and runs them; each event makes it do so again.
package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/host/cdi"
	"berth/internal/mailbox"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/eviction"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/steps"
	"berth/status"
)

// Manager runs the node's pods. It calls nothing before Run, and each of its methods may be called before Run.
type Manager struct {
	node    *node
	workers *workers
	watcher *runtimeWatcher
	pinger  *runtimePinger
	startup *startup

	states       mailbox.Box[desired.State]
	haltRequests mailbox.Box[time.Time]
	extended     mailbox.Box[v1.ResourceList]
	devices      mailbox.Box[cdi.Inventory]
	reports      chan workerReport
	inventories  chan chan<- eviction.Inventory

	// The rest belongs to the goroutine of Run.
	pods    podTable
	running sync.WaitGroup
	halted  bool
}

// NewManager starts nothing.
func NewManager(options Options) *Manager {
	// The node must not count as ready before Run has begun.
	options.Status.SetHealth(status.RuntimeCheck, errors.New("not connected yet"))
	workers, recheck := newWorkers(), mailbox.NewSignal()
	node := newNode(options, recheck.Notify)
	return &Manager{
		node:         node,
		workers:      workers,
		watcher:      &runtimeWatcher{node: node, workers: workers, recheck: recheck, connected: make(chan struct{})},
		pinger:       &runtimePinger{node: node, recheck: recheck, requests: make(chan chan<- struct{})},
		startup:      &startup{done: make(chan struct{})},
		states:       mailbox.New[desired.State](),
		haltRequests: mailbox.New[time.Time](),
		extended:     mailbox.New[v1.ResourceList](),
		devices:      mailbox.New[cdi.Inventory](),
		reports:      make(chan workerReport),
		inventories:  make(chan chan<- eviction.Inventory),
		pods:         newPodTable(options.Owner.Node),
	}
}

// Connected is closed once the runtime has first answered.
func (m *Manager) Connected() <-chan struct{} { return m.watcher.connected }

// CheckRuntime is for whoever is about to show the status. It returns within a few seconds, once the status store
// knows whether the runtime answers now.
func (m *Manager) CheckRuntime(ctx context.Context) {
	select {
	case <-m.watcher.connected:
		m.pinger.check(ctx)
	default:
	}
}

// Update replaces the desired state. It never blocks.
func (m *Manager) Update(state desired.State) { m.states.Put(state) }

// SetExtendedResources replaces those that pods may reserve besides Options.Allocatable. It never blocks.
func (m *Manager) SetExtendedResources(resources v1.ResourceList) { m.extended.Put(resources) }

// SetDevices replaces the node's CDI devices. It never blocks.
func (m *Manager) SetDevices(devices cdi.Inventory) { m.devices.Put(devices) }

// Restart stops a pod's containers gracefully and starts them again without back-off. It reports whether the pod is known.
func (m *Manager) Restart(uid types.UID) bool {
	worker := m.workers.get(uid)
	if worker == nil {
		return false
	}
	worker.restart.Notify()
	return true
}

// Debug adds an ephemeral container to a pod until end is called, and then removes it. It reports whether the pod is known.
func (m *Manager) Debug(uid types.UID, container v1.EphemeralContainer) (end func(), found bool) {
	worker := m.workers.get(uid)
	if worker == nil {
		return nil, false
	}
	return worker.debug.add(container), true
}

// VolumeLost stops the running containers of a pod. They start again once its volumes can be mounted.
func (m *Manager) VolumeLost(uid types.UID, message string) {
	if worker := m.workers.get(uid); worker != nil {
		worker.lostVolumes.Put(plan.VolumeLost{Message: message})
	}
}

// Retry resets the back-off of every step that has failed, as is worth it when an image has been imported.
func (m *Manager) Retry() {
	for _, worker := range m.workers.all() {
		worker.retry.Notify()
	}
}

// Reconsider has every pod observed and planned again.
func (m *Manager) Reconsider() {
	for _, worker := range m.workers.all() {
		worker.changed.Notify()
	}
}

// runMode says what ends the Manager's loop, besides its context and a shutdown.
type runMode int

const (
	runForever runMode = iota
	runUntilEmpty
)

// Run works until ctx ends, and then leaves every container as it is. It also returns when a Halt is over.
func (m *Manager) Run(ctx context.Context) { m.run(ctx, runForever) }

// Drain stops and removes every pod, gracefully. It is called in place of Run and Update.
func (m *Manager) Drain(ctx context.Context) error {
	m.Update(desired.State{})
	m.run(ctx, runUntilEmpty)
	return ctx.Err()
}

func (m *Manager) run(ctx context.Context, mode runMode) {
	defer m.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	loop := m.node.Loops.Add("pod manager", 0)
	defer loop.Leave()

	listings := mailbox.New[listing]()
	pressures := mailbox.New[eviction.Pressure]()
	m.running.Go(func() { m.watcher.run(ctx, listings.Put) })
	m.running.Go(func() { m.pinger.run(ctx) })
	evictions := m.newEvictionManager()
	capacity := admission.Node{Name: m.node.Owner.Node, Labels: m.node.NodeLabels, Allocatable: m.node.Allocatable, Pressure: evictions.UpdatePressure()}
	// Without them, a pod could be admitted by the count that the Node shows, and get no device.
	select {
	case capacity.Devices = <-m.devices:
	default:
	}
	if mode == runForever {
		m.running.Go(func() { m.runEvictionManager(ctx, evictions, pressures.Put) })
	}

	// Nothing may be decided before both the sources and the runtime have been heard. A shutdown needs no source.
	var state *desired.State
	var lastListing *listing
	var shutdown shutdown
	for {
		// The eviction manager waits while nothing may be decided.
		var inventories <-chan chan<- eviction.Inventory
		if state != nil && m.pods.listed && !shutdown.begun() {
			inventories = m.inventories
		}
		select {
		case <-ctx.Done():
			return
		case <-loop.Pings:
			continue
		case answer := <-inventories:
			answer <- m.pods.inventory(*state)
			continue
		case next := <-m.states:
			state = &next
		case next := <-listings:
			lastListing = &next
			m.pods.noteListing(next, m.workers.has)
			m.Reconsider()
		case capacity.Pressure = <-pressures:
		case capacity.Extended = <-m.extended:
		case capacity.Devices = <-m.devices:
		case report := <-m.reports:
			m.noteReport(report)
			m.noteWaitingReports()
		case deadline := <-m.haltRequests:
			m.beginShutdown(&shutdown, deadline)
		case <-shutdown.overdue:
			m.abandonShutdown(lastListing)
			return
		}
		runtimeUp := lastListing != nil && lastListing.err == nil
		if lastListing != nil && (state != nil || shutdown.begun()) {
			m.distribute(ctx, m.pods.desiredStates(state, capacity), nodeState{runtimeErr: lastListing.err, shuttingDown: shutdown.begun(), shutdownDeadline: shutdown.deadline})
			m.startup.notePass()
			if mode == runUntilEmpty && runtimeUp && len(m.workers.all()) == 0 {
				return
			}
		}
		if shutdown.begun() && shutdown.advance(m.pods.known, runtimeUp, time.Now()) {
			m.node.Log.Info("every pod has stopped")
			m.halted = true
			return
		}
	}
}

func (m *Manager) noteReport(report workerReport) {
	if report.exited {
		m.pods.forget(report.uid)
		m.workers.remove(report.uid)
		return
	}
	m.pods.get(report.uid).noteStatus(report.status)
}

// noteWaitingReports lets one pass over all pods serve many reports. A pass for each would cost the square of their number.
func (m *Manager) noteWaitingReports() {
	for range len(m.pods.known) {
		select {
		case report := <-m.reports:
			m.noteReport(report)
		default:
			return
		}
	}
}

// distribute gives each pod a worker, and wakes those whose update differs from their last.
func (m *Manager) distribute(ctx context.Context, states map[types.UID]desiredPod, node nodeState) {
	for uid, state := range states {
		update := podUpdate{desiredPod: state, nodeState: node}
		known := m.pods.get(uid)
		worker := m.workers.get(uid)
		switch {
		case worker == nil:
			m.startWorker(ctx, uid, update)
		case update.equal(known.lastUpdate):
			continue
		default:
			worker.updates.Put(update)
		}
		known.lastUpdate = update
	}
}

func (m *Manager) startWorker(ctx context.Context, uid types.UID, first podUpdate) {
	inbox := newInbox()
	m.workers.add(uid, inbox)
	send := func(report workerReport) {
		select {
		case m.reports <- report:
		case <-ctx.Done():
		}
	}
	synced := m.startup.addWorker()
	m.running.Go(func() {
		defer synced()
		loop := m.node.Loops.Add("pod "+string(uid), steps.CallTimeout)
		defer loop.Leave()
		worker := newWorker(m.node, uid, inbox, func(status workerStatus) { send(workerReport{uid: uid, status: status}) })
		worker.run(ctx, loop.Pings, first, synced)
		send(workerReport{uid: uid, exited: true})
	})
}
