package reconcile

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/backoff"
	"berth/internal/controller/cache"
)

const (
	// attempts is how often a write is sent while its outcome is unknown.
	attempts = 4
	// DoubtWindow is how long a write that got no answer may still take effect. It is three times the request's own timeout.
	DoubtWindow = 30 * time.Second
)

// Env is all that a Syncer does to the world, so that a simulation can take its place.
type Env interface {
	// Send makes one call. It returns the stored object, or nil if the answer has none.
	Send(ctx context.Context, write Write) (cache.Object, error)
	// Read gets the newest version of an object from the store, or nil if there is none.
	Read(ctx context.Context, like cache.Object) (cache.Object, error)
	Await(ctx context.Context, kind cache.Kind, holds func() bool) error
	Pause(ctx context.Context, delay time.Duration) error
	// Each calls work with 0 to count-1, at once or not, and waits for all.
	Each(count int, work func(i int))
	Record(note Note)
}

// Syncer carries out plans.
type Syncer struct {
	State *cache.State
	Env   Env
}

// Outcome is how a plan went. When it is known, the state shows all that the plan did.
type Outcome struct {
	// Again means that the state has moved on from what was planned with.
	Again bool
	// Failure is nil unless a write was refused.
	Failure *Failure
}

// result is what became of one write.
type result struct {
	err error
	// shown reports whether the table has caught up with the write, or with what made it fail.
	shown func() bool
}

// Execute returns an error only when ctx has ended.
func (s Syncer) Execute(ctx context.Context, plan Plan) (outcome Outcome, err error) {
	var writes []Write
	var results []result
	for _, stage := range plan.Stages {
		these := make([]result, len(stage))
		s.Env.Each(len(stage), func(i int) { these[i] = s.settle(ctx, stage[i]) })
		writes, results = append(writes, stage...), append(results, these...)
		failed := false
		for i, r := range these {
			switch write := stage[i]; {
			case r.err == nil:
				if write.Note != nil && write.Note.Reason != "" {
					s.Env.Record(*write.Note)
				}
			case stale(r.err) && !r.refused(write):
				failed, outcome.Again = true, true
			case write.Optional:
			default:
				if failed, outcome.Failure = true, (&Failure{write.Verb, r.err}); write.Note != nil && write.Note.FailureReason != "" && ctx.Err() == nil {
					s.Env.Record(Note{About: write.Note.About, Warning: true, Reason: write.Note.FailureReason, Message: r.err.Error()})
				}
			}
		}
		if failed {
			break
		}
	}
	for i, r := range results {
		if r.shown != nil && ctx.Err() == nil {
			// The error is ctx's.
			_ = s.Env.Await(ctx, s.State.KindOf(writes[i].Object), r.shown)
		}
	}
	return outcome, ctx.Err()
}

// stale reports whether a write failed because the store no longer is as the plan took it to be.
func stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// refused picks out a create in a namespace that does not exist, which no newer state will help.
func (r result) refused(write Write) bool { return write.Verb == Create && apierrors.IsNotFound(r.err) }

// inDoubt reports whether a write may have taken effect, or may yet, although it has failed.
func inDoubt(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return err != nil
	}
	code := answer.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusRequestTimeout || code == http.StatusTooManyRequests
}

// settle sends the very same write until it gets a verdict, which its name or its preconditions make safe.
func (s Syncer) settle(ctx context.Context, write Write) result {
	if write.Verb == Confirm || write.Verb == ConfirmAbsent {
		return s.confirm(ctx, write)
	}
	stored, err := s.Env.Send(ctx, write)
	if write.Optional && inDoubt(err) {
		return result{err: err}
	}
	doubted := inDoubt(err)
	// A refusal of a later attempt never reached the store, so it says nothing about the first.
	unknown := func() bool { return doubted && err != nil && !stale(err) }
	for attempt := 1; attempt < attempts && unknown() && s.Env.Pause(ctx, retryDelay(attempt)) == nil; attempt++ {
		stored, err = s.Env.Send(ctx, write)
	}
	if unknown() && s.Env.Pause(ctx, DoubtWindow) != nil {
		return result{err: err}
	}
	kind := s.State.KindOf(write.Object)
	switch {
	case err == nil && stored != nil && write.Verb != Delete && write.Verb != SetOwnership:
		return result{shown: reached(kind, stored)}
	case err == nil && write.Verb == Delete && write.Object.GetDeletionTimestamp() == nil:
		return result{shown: func() bool {
			cached := kind.Lookup(cache.KeyOf(write.Object))
			return cached == nil || cached.GetUID() != write.Object.GetUID() || cached.GetDeletionTimestamp() != nil
		}}
	case err == nil && write.Verb == Bind:
		return result{shown: func() bool {
			cached := s.State.Pods.Get(cache.KeyOf(write.Object))
			return cached == nil || cached.UID != write.Object.GetUID() || cached.Spec.NodeName != ""
		}}
	case err != nil && !doubted && !stale(err):
		return result{err: err}
	}
	// The answer does not say where the store stands: removing a last finalizer, for one, deletes the object.
	return result{err: err, shown: caughtUp(kind, write.Object, s.read(ctx, write.Object))}
}

func (s Syncer) confirm(ctx context.Context, write Write) result {
	expected, stored := write.Object, s.read(ctx, write.Object)
	present := stored != nil && (expected.GetUID() == "" || stored.GetUID() == expected.GetUID())
	if ctx.Err() == nil && (write.Verb == ConfirmAbsent && !present ||
		write.Verb == Confirm && present && (stored.GetDeletionTimestamp() == nil) == (expected.GetDeletionTimestamp() == nil)) {
		return result{}
	}
	kind := s.State.KindOf(expected)
	conflict := apierrors.NewConflict(kind.Resource().GroupVersion().WithResource(kind.Resource().Plural).GroupResource(), expected.GetName(), errors.New("it has changed"))
	return result{err: conflict, shown: caughtUp(kind, expected, stored)}
}

// read tries until it has an answer or ctx ends.
func (s Syncer) read(ctx context.Context, like cache.Object) cache.Object {
	for failures := 1; ; failures++ {
		if stored, err := s.Env.Read(ctx, like); err == nil || s.Env.Pause(ctx, retryDelay(failures)) != nil {
			return stored
		}
	}
}

func reached(kind cache.Kind, stored cache.Object) func() bool {
	return func() bool { return kind.Version() >= cache.VersionOf(stored) }
}

// caughtUp is for an object that a read has found as stored, or as nil.
func caughtUp(kind cache.Kind, planned, stored cache.Object) func() bool {
	if stored != nil {
		return reached(kind, stored)
	}
	return func() bool {
		cached := kind.Lookup(cache.KeyOf(planned))
		return cached == nil || cached.GetUID() != planned.GetUID()
	}
}

func retryDelay(failures int) time.Duration {
	return backoff.Policy{Start: 10 * time.Millisecond, Max: time.Second}.Delay(failures)
}
