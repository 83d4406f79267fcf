// Package localsync writes the pods' status to the store of the node's own workloads, as apisync does to an API server.
package localsync

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/localplane"
	"berth/internal/agent/localplane/store"
	"berth/internal/controller/cache"
	"berth/internal/mailbox"
	"berth/status"
)

// Syncer compares states, one pod at a time.
type Syncer struct {
	status *status.Store
	log    *slog.Logger
	// objects is set before started is closed.
	objects      *store.Store
	started      chan struct{}
	wake         mailbox.Signal
	desiredState atomic.Pointer[desired.State]

	mu sync.Mutex
	// timed are those that a timer will make due.
	due, timed sets.Set[types.UID]
	// staticDue stands for every static pod.
	staticDue bool
}

// New starts nothing.
func New(pods *status.Store, log *slog.Logger) *Syncer {
	return &Syncer{status: pods, log: log, started: make(chan struct{}), wake: mailbox.NewSignal(), due: sets.New[types.UID](), timed: sets.New[types.UID]()}
}

// Subscribe takes a store that is yet to be filled.
func (s *Syncer) Subscribe(objects *store.Store) {
	s.objects = objects
	objects.State.Pods.Subscribe(func(old, now *v1.Pod) { s.enqueue(cache.Either(old, now).UID) })
	objects.State.Services.Subscribe(func(_, _ *v1.Service) { s.enqueueStaticPods() })
	s.status.Subscribe(s)
}

// Start is called once that store has been filled.
func (s *Syncer) Start() { close(s.started) }

// Update tells which static pods there are. It never blocks.
func (s *Syncer) Update(state desired.State) {
	s.desiredState.Store(&state)
	s.enqueueStaticPods()
}

func (s *Syncer) enqueue(uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.due.Insert(uid)
	s.wake.Notify()
}

func (s *Syncer) enqueueStaticPods() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staticDue = true
	s.wake.Notify()
}

// PodChanged implements status.Listener.
func (s *Syncer) PodChanged(pod *v1.Pod) {
	if !desired.Assigned(pod) {
		s.enqueue(pod.UID)
	}
}

// NodeChanged implements status.Listener.
func (*Syncer) NodeChanged() {}

// EventRecorded implements status.Listener.
func (*Syncer) EventRecorded(status.Event) {}

// Run works until ctx ends.
func (s *Syncer) Run(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-s.started:
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-s.wake:
		}
		s.syncDue(ctx)
	}
}

func (s *Syncer) syncDue(ctx context.Context) {
	s.mu.Lock()
	due, staticDue := s.due, s.staticDue
	s.due, s.staticDue = sets.New[types.UID](), false
	s.mu.Unlock()

	standIns := map[types.UID]*v1.Pod{}
	for _, stored := range s.objects.State.Pods.All() {
		switch {
		case localplane.IsStandIn(stored):
			standIns[stored.UID] = stored
		case due.Has(stored.UID):
			s.report(stored, s.syncPod(ctx, stored))
		}
	}
	s.syncStandIns(standIns, func(uid types.UID) bool { return staticDue || due.Has(uid) })
}

// report passes over a conflict, as the write that has caused it brings the pod up again.
func (s *Syncer) report(pod *v1.Pod, err error) {
	if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		s.log.Warn("cannot tell the controllers how a pod stands", "pod", desired.FullName(pod), "error", err)
	}
}

func (s *Syncer) syncPod(ctx context.Context, stored *v1.Pod) error {
	local := s.status.Entry(stored.UID)
	if local.Stage == status.Tentative || local.Pod.DeletionTimestamp != nil && stored.DeletionTimestamp == nil {
		return nil
	}
	pods := s.objects.State.Pods.Resource()
	updated := stored.DeepCopy()
	updated.Status = status.Merge(updated, s.onceListening(stored, local), local.Pod.Generation)
	if _, err := s.objects.UpdateStatus(ctx, pods, updated.DeepCopy()); err != nil || local.Stage != status.Removed || stored.DeletionTimestamp == nil {
		return err
	}
	return s.objects.Delete(ctx, pods, cache.KeyOf(stored), &metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(stored.UID)),
	})
}
