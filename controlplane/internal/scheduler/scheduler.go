// Package scheduler assigns pods to nodes.
//
// One goroutine chooses, and counts each pod on its node at once. The binds and the explanations follow side by side.
package scheduler

import (
	"context"
	"log/slog"
	"sync"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/mailbox"
)

// Scheduler runs the queue against the state.
type Scheduler struct {
	pods         *cache.Table[*v1.Pod]
	changeSignal mailbox.Signal
	loops        []*reconcile.Loop[cache.Key]
	// enqueueBind and enqueueStatus hand a pod to the loops.
	enqueueBind, enqueueStatus func(cache.Key)

	// choosing guards the queue. It can be held for long, so the subscriptions never wait for it.
	choosing sync.Mutex
	queue    *queue

	mu      sync.Mutex
	changes []func()
	results map[cache.Key]result
}

// New subscribes to the state, so it must be called before that is filled.
func New(syncer reconcile.Syncer, log *slog.Logger) *Scheduler {
	state := syncer.State
	s := &Scheduler{pods: state.Pods, changeSignal: mailbox.NewSignal(), queue: newQueue(), results: map[cache.Key]result{}}
	// They are apart so that no bind waits for the write of a status.
	s.loops = []*reconcile.Loop[cache.Key]{reconcile.NewLoop(binder{s}, syncer, log), reconcile.NewLoop(statusUpdater{s}, syncer, log)}
	follow(s, state.Nodes, s.queue.nodeChanged)
	follow(s, state.Namespaces, s.queue.namespaceChanged)
	follow(s, state.StorageClasses, s.queue.classChanged)
	follow(s, state.PersistentVolumes, s.queue.volumeChanged)
	follow(s, state.PersistentVolumeClaims, s.queue.claimChanged)
	follow(s, state.PodDisruptionBudgets, s.queue.budgetChanged)
	s.queue.resumeBinding = s.enqueueBind
	follow(s, state.Pods, func(old, now *v1.Pod) {
		s.queue.podChanged(old, now)
		if now == nil || !needsNode(now) {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.results, cache.KeyOf(cache.Either(old, now)))
		}
	})
	return s
}

func follow[T cache.Typed](s *Scheduler, table *cache.Table[T], changed func(old, now T)) {
	table.Subscribe(func(old, now T) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.changes = append(s.changes, func() { changed(old, now) })
		s.changeSignal.Notify()
	})
}

// Run must be called after the state is filled, or with a ctx that has ended. It works until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, loop := range s.loops {
		running.Go(func() { loop.Run(ctx) })
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changeSignal:
			s.processChanges()
		}
	}
}

// processChanges takes in all changes before it chooses, so that freed capacity goes by priority and not to the first pod that is seen.
func (s *Scheduler) processChanges(more ...func()) {
	s.choosing.Lock()
	defer s.choosing.Unlock()
	s.mu.Lock()
	changes := s.changes
	s.changes = nil
	s.mu.Unlock()
	for _, change := range append(changes, more...) {
		change()
	}
	s.queue.schedule(s.publishResult)
}

func (s *Scheduler) publishResult(pod *v1.Pod, v result) {
	key := cache.KeyOf(pod)
	s.mu.Lock()
	before := s.results[key]
	s.results[key] = v
	s.mu.Unlock()
	switch {
	case v == before:
	case v.node != "":
		s.enqueueBind(key)
	default:
		s.enqueueStatus(key)
	}
}

// resultFor returns the zero result unless the state shows that the pod still needs a node.
func (s *Scheduler) resultFor(key cache.Key) (*v1.Pod, result) {
	pod := s.pods.Get(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.results[key]; pod != nil && pod.UID == v.uid && needsNode(pod) {
		return pod, v
	}
	return nil, result{}
}
