package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/agent/network/podnet"
	"berth/internal/agent/volume"
	"berth/internal/agent/watchdog"
	"berth/internal/api/podspec"
	"berth/internal/mailbox"
	"berth/runtime"
)

// worker owns one pod. Only its goroutine touches what is below the desk; steps run beside it and report back.
type worker struct {
	*shared
	uid    types.UID
	folder volume.Folder
	desk

	log   *slog.Logger
	loop  *watchdog.Loop
	state situation
	sight sight
	tasks tasks
	// stored and storedRuns are as the disk has them, and told is the news as the Manager has it.
	stored     record
	storedRuns []runtime.Container
	told       news
	// projected is what the projected volumes were last brought up to.
	projected   projection
	portsOpened bool
	gone        bool
	report      report
	chronicle   chronicle
}

// desk is the part of a worker that other goroutines use.
type desk struct {
	wishes mailbox.Box[wish]
	// lastSent belongs to the Manager.
	lastSent wish
	changed  mailbox.Signal
	// retry ends the back-off of the steps that have failed.
	retry     mailbox.Signal
	restart   mailbox.Signal
	evictions mailbox.Box[eviction]
	// pulls has the progress of each container's pull, and probeFailures the last result of each probe that fails. Both ring posted.
	pulls         *board[string]
	probeFailures *board[step]
	posted        mailbox.Signal
	// freed tells the eviction guard that the pod is over and holds nothing more that it could free.
	freed atomic.Bool
	// config is the wish's, for probes, which outlast it.
	config atomic.Pointer[desired.Config]
}

type projection struct {
	pod    *v1.Pod
	config *desired.Config
}

func newWorker(node *shared, uid types.UID, first wish) *worker {
	now, posted := time.Now(), mailbox.NewSignal()
	w := &worker{
		shared: node, uid: uid, folder: node.Layout.Of(uid), log: node.Log.With("uid", uid),
		desk: desk{
			wishes: mailbox.New[wish](), lastSent: first, evictions: mailbox.New[eviction](),
			changed: mailbox.NewSignal(), retry: mailbox.NewSignal(), restart: mailbox.NewSignal(),
			pulls: newBoard[string](posted), probeFailures: newBoard[step](posted), posted: posted,
		},
		state: situation{
			images: map[string]runtime.Image{}, setbacks: map[step]setback{},
			backOff: node.BackOff, evictionPause: node.Eviction.Transition, podStarted: now, needsTurn: true,
		},
		sight: sight{stale: true}, tasks: newTasks(), report: report{messages: map[string]string{}}, chronicle: newChronicle(now),
	}
	w.accept(first)
	return w
}

// run returns when the pod is gone or ctx ends.
func (w *worker) run(ctx context.Context) {
	w.load()
	defer w.finishTasks()
	for !w.gone && ctx.Err() == nil {
		wake := w.advance(ctx)
		w.await(ctx, wake)
	}
	if w.gone {
		if w.report.pod != nil {
			w.log.Info("pod is gone")
		}
		removed := time.Now()
		w.linger(ctx)
		w.depart(removed)
	}
}

// linger keeps the last status of a removed pod for as long as the API server lists the pod as deleted.
func (w *worker) linger(ctx context.Context) {
	for w.state.wish.remove && w.state.wish.pod != nil {
		w.send(ctx, workerEvent{uid: w.uid, news: news{observed: true, idle: true, finished: true, halt: haltNews{done: true}}})
		w.publish()
		select {
		case wish := <-w.wishes:
			w.accept(wish)
		case <-w.loop.Pings:
		case <-ctx.Done():
			return
		}
	}
}

// advance observes, decides and acts. It returns when to do so again if nothing happens.
func (w *worker) advance(ctx context.Context) (wake time.Time) {
	defer w.publish()
	if w.state.wish.outage != "" {
		return time.Time{}
	}
	blind := w.sight.stale && !w.observe(ctx)
	if blind && !w.sight.seen {
		return w.sight.retryAt
	}
	w.assess()
	decided := decide(w.state)
	w.announce(decided)
	w.state.record, w.state.eviction, w.state.restart, w.report.plan = decided.record, eviction{}, false, decided
	w.save()
	w.saveLastRuns(decided.steps)
	if blind {
		// A deadline holds even while the runtime cannot say how things stand.
		decided.steps = slices.DeleteFunc(slices.Clone(decided.steps), func(s step) bool { return !s.kind.stops() })
		decided.wake = earliest(decided.wake, w.sight.retryAt)
	}
	wake = earliest(decided.wake, w.launch(ctx, decided.steps))
	w.tellManager(ctx)
	if _, portHeld := errors.AsType[podnet.Problem](w.report.missing); portHeld {
		wake = earliest(wake, w.state.now.Add(heldPortRetry))
	}
	return wake
}

// assess completes the situation with what is neither observed nor wished.
func (w *worker) assess() {
	s := &w.state
	s.now, s.pulls, s.unsupported, s.volumesStale = time.Now(), w.pulls.read(), "", false
	// A refusal applies only before the first start: an upgrade of the agent must not abandon a running pod.
	if len(s.observed.Containers) == 0 && s.wish.pod != nil {
		s.unsupported = w.report.unsupported
	}
	if w.Cluster != nil {
		if s.awaited, s.drainLimit = "", w.Cluster.DrainLimit(w.listedUID()); desired.Assigned(s.wish.pod) {
			s.awaited = w.Cluster.Awaited()
		}
	}
	if w.report.queued && len(s.observed.Containers) == 0 {
		s.podStarted = s.now
	}
	w.report.queued = s.queued()
	s.portsUnsure = !w.portsOpened && s.wish.pod != nil && !s.wish.pod.Spec.HostNetwork && len(podspec.HostPorts(&s.wish.pod.Spec)) > 0
	// The objects of a finished pod are no longer fetched.
	complete := s.wish.pod != nil && s.wish.config.Awaited() == "" && !desired.Terminal(s.wish.pod.Status.Phase)
	if complete && w.projected != (projection{s.wish.pod, s.wish.config}) {
		s.volumesStale = volume.HasProjections(s.wish.pod)
	}
}

// await blocks until something happens, and then takes in all else that has happened.
func (w *worker) await(ctx context.Context, wake time.Time) {
	var alarm <-chan time.Time
	if !wake.IsZero() {
		alarm = time.After(time.Until(wake))
	}
	for woken := false; !woken || len(w.wishes)+len(w.changed)+len(w.restart)+len(w.tasks.results) > 0; {
		select {
		case <-w.loop.Pings:
			continue
		case <-ctx.Done():
			return
		case wish := <-w.wishes:
			w.accept(wish)
		case result := <-w.tasks.results:
			w.complete(result)
		case <-w.changed:
			w.sight.stale = true
		case <-w.retry:
			w.forgiveFailures()
		case <-w.restart:
			w.log.Info("restarting the pod on request")
			w.state.restart = true
			w.forgiveFailures()
		case w.state.eviction = <-w.evictions:
		case <-w.posted:
		case <-alarm:
		}
		woken = true
	}
}
