package reconcile

import (
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/api/refusal"
	"berth/internal/backoff"
	"berth/internal/controller/cache"
)

const (
	// attempts is how often a write is sent while its outcome is unknown.
	attempts = 4
	// untilAnswered is a count of attempts with no end.
	untilAnswered = math.MaxInt
	// RequestTimeout bounds one call.
	RequestTimeout = 10 * time.Second
	// UnknownOutcomeWindow is how long a write that got no answer may still take effect.
	UnknownOutcomeWindow = 3 * RequestTimeout
)

var errRemoved = errors.New("the resource has left the catalogue")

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
	Record(event Event)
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
	// observed reports whether the table has caught up with the write, or with what made it fail.
	// The table is kept with it, as the catalogue may give the resource another one meanwhile.
	table    cache.Kind
	observed func() bool
}

// Execute returns an error only when ctx has ended.
func (s Syncer) Execute(ctx context.Context, plan Plan) (Outcome, error) {
	var outcome Outcome
	var results []result
	for _, stage := range plan.Stages {
		stageResults := make([]result, len(stage))
		s.Env.Each(len(stage), func(i int) { stageResults[i] = s.send(ctx, stage[i]) })
		results = append(results, stageResults...)
		for i, write := range stage {
			s.report(ctx, write, stageResults[i].err, &outcome)
		}
		if outcome.Again || outcome.Failure != nil {
			break
		}
	}
	for _, r := range results {
		if r.observed != nil && ctx.Err() == nil {
			// The error is ctx's.
			_ = s.Env.Await(ctx, r.table, r.observed)
		}
	}
	return outcome, ctx.Err()
}

// report adds how one write ended to the outcome, and records its Event.
func (s Syncer) report(ctx context.Context, write Write, err error, outcome *Outcome) {
	event := write.Event
	// No newer state helps a create in a namespace that does not exist.
	namespaceMissing := write.Verb == Create && apierrors.IsNotFound(err)
	switch {
	case err == nil:
		if event != nil && event.Reason != "" {
			s.Env.Record(*event)
		}
	case refusal.IsStale(err) && !namespaceMissing:
		outcome.Again = true
	case !write.Optional:
		outcome.Failure = &Failure{Verb: write.Verb, Err: err}
		if event != nil && event.FailureReason != "" && ctx.Err() == nil {
			s.Env.Record(Event{About: event.About, Warning: true, Reason: event.FailureReason, Message: err.Error()})
		}
	}
}

// A write that fails is one of three: refused before it reached the store, stale, or of unknown outcome.

// outcomeUnknown reports whether a write may have taken effect, or may yet, although it has failed.
func outcomeUnknown(err error) bool { return err != nil && !refusal.Is(err) && !refusal.IsStale(err) }

// send repeats the very same write until the store has answered it, which its name or its preconditions make safe.
func (s Syncer) send(ctx context.Context, write Write) result {
	if write.Verb == Confirm || write.Verb == ConfirmAbsent {
		return s.confirm(ctx, write)
	}
	stored, err := s.Env.Send(ctx, write)
	if outcomeUnknown(err) {
		if write.Optional {
			return result{err: err}
		}
		// A refusal of a later attempt never reached the store, so it says nothing about the first.
		unanswered := func() bool { return err != nil && !refusal.IsStale(err) }
		for attempt := 1; attempt < attempts && unanswered() && s.Env.Pause(ctx, retryDelay(attempt)) == nil; attempt++ {
			stored, err = s.Env.Send(ctx, write)
		}
		if unanswered() && s.Env.Pause(ctx, UnknownOutcomeWindow) != nil {
			return result{err: err}
		}
	} else if refusal.Is(err) && write.Verb != Delete {
		// A delete can take two steps, of which admission may have refused only the second.
		return result{err: err}
	}

	kind := s.State.KindOf(write.Object)
	if err == nil {
		if observed := s.observedSuccess(kind, write, stored); observed != nil {
			return result{table: kind, observed: observed}
		}
	}
	// The answer does not say where the store stands: removing a last finalizer, for one, deletes the object.
	current, readErr := s.read(ctx, write.Object, untilAnswered)
	if readErr != nil {
		return result{err: err}
	}
	return result{err: err, table: kind, observed: caughtUp(kind, write.Object, current)}
}

// observedSuccess returns the test that a table shows a successful write, or nil if that takes a read of the store.
func (s Syncer) observedSuccess(kind cache.Kind, write Write, stored cache.Object) func() bool {
	key := cache.KeyOf(write.Object)
	switch {
	case stored != nil && write.Verb != Delete && write.Verb != SetOwnership:
		return reached(kind, stored)
	case write.Verb == Delete && write.Object.GetDeletionTimestamp() == nil:
		return func() bool {
			cached := kind.Lookup(key)
			return cached == nil || cached.GetUID() != write.Object.GetUID() || cached.GetDeletionTimestamp() != nil
		}
	case write.Verb == Bind:
		return func() bool {
			cached := s.State.Pods.Get(key)
			return cached == nil || cached.UID != write.Object.GetUID() || cached.Spec.NodeName != ""
		}
	}
	return nil
}

func (s Syncer) confirm(ctx context.Context, write Write) result {
	expected := write.Object
	stored, err := s.read(ctx, expected, attempts)
	if err != nil && !errors.Is(err, errRemoved) {
		// Nothing was written, so the key can back off and leave its place to the others.
		return result{err: refusal.Mark(err)}
	}
	present := stored != nil && (expected.GetUID() == "" || stored.GetUID() == expected.GetUID())
	confirmed := !present
	if write.Verb == Confirm {
		confirmed = present && (stored.GetDeletionTimestamp() == nil) == (expected.GetDeletionTimestamp() == nil)
	}
	if err == nil && confirmed {
		return result{}
	}
	kind := s.State.KindOf(expected)
	conflict := apierrors.NewConflict(kind.Resource().GroupResource(), expected.GetName(), errors.New("it has changed"))
	return result{err: conflict, table: kind, observed: caughtUp(kind, expected, stored)}
}

// read tries until it has an answer, the attempts are used up, ctx ends, or the resource leaves the catalogue.
func (s Syncer) read(ctx context.Context, like cache.Object, attempts int) (cache.Object, error) {
	for attempt := 1; !s.State.KindOf(like).Removed(); attempt++ {
		stored, err := s.Env.Read(ctx, like)
		if err == nil {
			return stored, ctx.Err()
		}
		if attempt == attempts || s.Env.Pause(ctx, retryDelay(attempt)) != nil {
			return nil, err
		}
	}
	return nil, errRemoved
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
