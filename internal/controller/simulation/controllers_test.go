package simulation

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// process is one life of the control plane's controllers. It runs the real ones, each key as a coroutine.
type process struct {
	*world
	state *cache.State
	ctx   context.Context
	crash context.CancelFunc
	tasks []*task
	// running is the task whose turn it is.
	running *task
}

// task is one key of one controller.
type task struct {
	worker *reconcile.Worker[cache.Key]
	key    cache.Key
	// due is when it must be planned next, or zero.
	due time.Time
	// resume is nil between plans. Within one, the task can go on once wake has come and ready holds.
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	wake   time.Time
	ready  func() bool
}

func (w *world) startProcess() *process {
	p := &process{world: w, state: cache.NewState(w.store.snapshot)}
	p.ctx, p.crash = context.WithCancel(context.Background())
	suffix := func() string { return fmt.Sprintf("%08x", w.random.Uint32()) }
	for _, controller := range w.scenario.controllers(p.state, suffix) {
		worker := &reconcile.Worker[cache.Key]{Controller: controller, Syncer: reconcile.Syncer{State: p.state, Env: p}, Log: slog.New(slog.DiscardHandler)}
		controller.Watch(func(key cache.Key) {
			i := slices.IndexFunc(p.tasks, func(t *task) bool { return t.worker == worker && t.key == key })
			if i < 0 {
				i = len(p.tasks)
				p.tasks = append(p.tasks, &task{worker: worker, key: key})
			}
			p.tasks[i].due = w.now
		})
	}
	for _, kind := range w.scenario.kinds() {
		p.relist(kind)
	}
	return p
}

func (p *process) stop() {
	p.crash()
	for _, t := range p.tasks {
		for t.resume != nil {
			p.advance(t)
		}
	}
}

func (p *process) table(kind string) cache.Kind {
	return p.state.Kinds()[slices.IndexFunc(p.state.Kinds(), func(k cache.Kind) bool { return k.Resource().Kind == kind })]
}

// shown is an object as the controllers get it.
func (p *process) shown(object cache.Object) cache.Object {
	if p.without == "" {
		return object
	}
	object = clone(object)
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		if p.without == observedGeneration {
			o.Status.ObservedGeneration = o.Generation
		}
	case *appsv1.StatefulSet:
		if p.without == retention {
			o.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		}
	case *batchv1.CronJob:
		if p.without == runRecord {
			o.Annotations = nil
		}
	case *v1.Pod:
		if p.without == readiness {
			o.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		}
	}
	return object
}

func (p *process) relist(kind string) {
	objects := list[cache.Object](p.store, kind)
	for i := range objects {
		objects[i] = p.shown(objects[i])
	}
	p.store.unseen[kind] = nil
	p.table(kind).Replace(objects, p.store.revision)
}

func (p *process) deliver(kind string) {
	next := p.store.unseen[kind][0]
	p.store.unseen[kind] = p.store.unseen[kind][1:]
	if next.removed {
		p.table(kind).Remove(next.object)
	} else {
		p.table(kind).Put(p.shown(next.object))
	}
}

func (t *task) runnable(now time.Time) bool {
	if t.resume == nil {
		return !t.due.IsZero() && !t.due.After(now)
	}
	return !t.wake.After(now) && (t.ready == nil || t.ready())
}

// advance runs a task up to its next call.
func (p *process) advance(t *task) {
	p.running = t
	if t.resume == nil {
		t.due = time.Time{}
		t.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
			t.yield = yield
			// A timer that is set does not follow a jump of the clock.
			var skew time.Duration
			due := t.worker.Sync(p.ctx, t.key, func() time.Time {
				skew = p.skew
				return p.clock()
			})
			if !due.IsZero() {
				due = due.Add(-skew)
			}
			t.due = reconcile.Plan{Wake: t.due}.WakeAt(due).Wake
		})
	}
	t.wake = time.Time{}
	t.ready = nil
	if _, more := t.resume(); !more {
		t.resume = nil
	}
}

// pause lets the rest of the world move.
func (p *process) pause() error {
	p.running.yield(struct{}{})
	return p.ctx.Err()
}

func (p *process) Send(_ context.Context, write reconcile.Write) (stored cache.Object, err error) {
	if err := p.pause(); err != nil {
		return nil, err
	}
	timeout := error(apierrors.NewTimeoutError("no answer", 0))
	if p.without == unknownOutcome {
		timeout = apierrors.NewBadRequest("a timeout, taken for a refusal")
	}
	switch {
	case p.chance(p.faults.refusal):
		p.counts.refusals++
		return nil, apierrors.NewForbidden(schema.GroupResource{}, write.Object.GetName(), errors.New("not now"))
	case p.chance(p.faults.timeout):
		p.counts.timeoutsThatSucceeded += p.timeOut(write)
		err = timeout
	default:
		p.settleLateWrites(func(late lateWrite) bool { return late.Object.GetName() == write.Object.GetName() })
		stored, err = p.perform(write)
	}
	return stored, errors.Join(p.pause(), err)
}

func (p *process) Read(_ context.Context, like cache.Object) (cache.Object, error) {
	stored := p.store.get(like)
	if p.without == confirmation {
		stored = p.state.KindOf(like).Lookup(cache.KeyOf(like))
	}
	return stored, p.pause()
}

func (p *process) Await(_ context.Context, _ cache.Kind, holds func() bool) error {
	if p.without == barrier || holds() {
		return nil
	}
	p.counts.waitsForTheCache++
	p.running.ready = holds
	return p.pause()
}

func (p *process) Pause(_ context.Context, delay time.Duration) error {
	p.running.wake = p.now.Add(delay)
	return p.pause()
}

func (p *process) Each(count int, work func(int)) {
	for _, i := range p.random.Perm(count) {
		work(i)
	}
}

func (*process) Record(reconcile.Event) {}
