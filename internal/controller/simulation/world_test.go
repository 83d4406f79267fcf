package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// guard names one of the controllers' safeguards, which a history can go without.
type guard string

const (
	barrier            guard = "waiting until the cache shows a plan's writes"
	unknownOutcome     guard = "finding out what became of a write that timed out"
	observedGeneration guard = "waiting until each ReplicaSet has reported on its size"
	readiness          guard = "knowing which pods are not ready"
	retention          guard = "knowing the retention policy"
	awaitedJob         guard = "keeping a finished Job until its CronJob has taken note of it"
	runRecord          guard = "the record of the runs that were passed over"
	disruptedPods      guard = "entering an evicted pod in its budget"
	confirmation       guard = "asking the store before acting on what a table lacks"
)

// brokenImage never becomes ready.
const brokenImage = "broken"

// faults are chances, for each call or step.
type faults struct{ refusal, timeout, rival, restart, loss, lag float64 }

// counts show that the histories were as hard as they claim.
type counts struct {
	revisions, conflicts, refusals, timeoutsThatSucceeded, lateLandings, restarts, waitsForTheCache, checkedCreates, checkedDeletes int
}

// lateWrite has timed out, and may yet take effect.
type lateWrite struct {
	reconcile.Write
	until time.Time
}

// scenario is what a history is about: its objects, its controllers, what the user and the nodes do, and its promises.
type scenario interface {
	kinds() []string
	controllers(state *cache.State, suffix func() string) []reconcile.Controller
	userActs()
	// moves lists what the rest of the cluster could do next.
	moves() []func()
	// lose is a fault outside the control plane.
	lose()
	// afterWrite checks a controller's write that has taken effect.
	afterWrite(write reconcile.Write, before cache.Object)
	atRest()
	// mend is the user's last act, after which the controllers must finish by themselves.
	mend()
	// horizon is the time beyond which a timer is not waited for.
	horizon() time.Time
	converged() error
}

// world is one history: a store, the controllers, a user, and nodes.
type world struct {
	scenario scenario
	random   *rand.Rand
	// now is the time by which timers go. The clock shows skew more.
	now     time.Time
	skew    time.Duration
	store   *store
	process *process
	faults  faults
	without guard
	counts  counts
	late    []lateWrite
	// lagging is the kind whose table gets no events for now.
	lagging string
	// steady histories never change their bounds and lose no pod, so the checker makes no allowance in them.
	steady bool
	// breach is the first broken promise.
	breach error
}

func newWorld(seed uint64, rules map[string]*catalog.Resource, begin func(*world) scenario, without guard) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0), store: newStore(rules), without: without, steady: seed%2 == 0}
	w.faults = faults{refusal: w.upTo(0.1), timeout: w.upTo(0.3), rival: w.upTo(0.05), restart: w.upTo(0.01), lag: w.upTo(0.1)}
	if !w.steady {
		w.faults.loss = w.upTo(0.02)
	}
	w.scenario = begin(w)
	w.process = w.startProcess()
	return w
}

func (w *world) clock() time.Time { return w.now.Add(w.skew) }

// act is a write by anyone but the controllers. It has the newest version, so it cannot conflict.
func (w *world) act(verb reconcile.Verb, object cache.Object) {
	if _, err := w.store.apply(reconcile.Write{Verb: verb, Object: object}, w.clock()); err != nil {
		w.report(err)
	}
}

func (w *world) report(breach error) {
	if w.breach == nil && breach != nil {
		w.breach = fmt.Errorf("at revision %d: %w", w.store.revision, breach)
	}
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) upTo(p float64) float64 { return w.random.Float64() * p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) pods() []*v1.Pod { return list[*v1.Pod](w.store, "Pod") }

// perform applies a controller's write, under the checker's eye.
func (w *world) perform(write reconcile.Write) (cache.Object, error) {
	before := w.store.get(write.Object)
	stored, err := w.store.apply(write, w.clock())
	if err == nil {
		w.scenario.afterWrite(write, before)
	}
	if apierrors.IsInvalid(err) {
		w.report(err)
	}
	if apierrors.IsConflict(err) {
		w.counts.conflicts++
	}
	return stored, err
}

// timeOut loses a write, applies it, or keeps it for later. It returns 1 if it has succeeded.
func (w *world) timeOut(write reconcile.Write) int {
	switch w.random.IntN(3) {
	case 0:
		if _, err := w.perform(write); err == nil {
			return 1
		}
	case 1:
		w.late = append(w.late, lateWrite{write, w.now.Add(reconcile.UnknownOutcomeWindow - time.Second)})
	}
	return 0
}

// settleLateWrites lands or drops late writes. One can land until a later write to its object is answered, its window ends, or its process has ended.
func (w *world) settleLateWrites(ends func(lateWrite) bool) {
	w.late = slices.DeleteFunc(w.late, func(late lateWrite) bool {
		if !ends(late) {
			return false
		}
		if w.chance(0.7) {
			if _, err := w.perform(late.Write); err == nil {
				w.counts.lateLandings++
			}
		}
		return true
	})
}
