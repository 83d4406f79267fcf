package simulation

import (
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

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

// world is one history: a store, the controllers, a user, and nodes.
type world struct {
	random  *rand.Rand
	now     time.Time
	store   *store
	process *process
	checker checker
	faults  faults
	without guard
	counts  counts
	late    []lateWrite
	// lagging is the kind whose table gets no events for now.
	lagging string
	// steady histories never change their bounds and lose no pod, so the checker makes no allowance in them.
	steady bool
}

func newWorld(seed uint64, rules map[string]*catalog.Resource, without guard) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1_800_000_000, 0), store: newStore(rules), without: without, steady: seed%2 == 0}
	w.faults = faults{refusal: w.upTo(0.1), timeout: w.upTo(0.3), rival: w.upTo(0.05), restart: w.upTo(0.01), lag: w.upTo(0.1)}
	if !w.steady {
		w.faults.loss = w.upTo(0.02)
	}
	labels := map[string]string{"app": "web"}
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(1 + w.random.Int32N(6)), Selector: &metav1.LabelSelector{MatchLabels: labels}, RevisionHistoryLimit: new(w.random.Int32N(3)),
		MinReadySeconds: w.random.Int32N(4) / 3,
		Template:        v1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: v1.PodSpec{Containers: []v1.Container{{Name: "web", Image: "v0"}}}},
	}}
	d.Spec.Strategy = w.rollingStrategy()
	if w.chance(0.15) {
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	}
	created, _ := w.store.apply(reconcile.Write{Verb: reconcile.Create, Object: d}, w.now)
	w.checker.reset(created.(*appsv1.Deployment))
	w.process = w.startProcess()
	return w
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) upTo(p float64) float64 { return w.random.Float64() * p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) rollingStrategy() appsv1.DeploymentStrategy {
	some := []intstr.IntOrString{intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("25%"), intstr.FromString("100%")}
	surge := pick(w, some...)
	unavailable := pick(w, some...)
	*pick(w, &surge, &unavailable, &unavailable, new(intstr.IntOrString)) = intstr.FromInt32(0)
	return appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &surge, MaxUnavailable: &unavailable}}
}

func (w *world) deployment() *appsv1.Deployment {
	return w.store.objects["Deployment"]["web"].(*appsv1.Deployment)
}

func (w *world) pods() []*v1.Pod { return list[*v1.Pod](w.store, "Pod") }

// perform applies a controller's write, under the checker's eye.
func (w *world) perform(write reconcile.Write) (cache.Object, error) {
	before, _ := w.store.get(write.Object).(*v1.Pod)
	stored, err := w.store.apply(write, w.now)
	if pod, isPod := write.Object.(*v1.Pod); err == nil && isPod {
		w.checker.afterWrite(w, write.Verb, pod, before)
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
