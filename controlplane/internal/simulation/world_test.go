package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/controlplane/internal/cluster"
	"berth/controlplane/internal/kinds"
	"berth/controlplane/internal/reconcile"
)

// guard names one of the controllers' safeguards, which a history can go without.
type guard string

const (
	barrier            guard = "waiting until the cache shows a plan's writes"
	doubt              guard = "finding out what became of a write that timed out"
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

func newWorld(seed uint64, rules map[string]kinds.Kind, without guard) *world {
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
	if d.Spec.Strategy = w.rollingStrategy(); w.chance(0.15) {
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
	surge, unavailable := pick(w, some...), pick(w, some...)
	*pick(w, &surge, &unavailable, &unavailable, new(intstr.IntOrString)) = intstr.FromInt32(0)
	return appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &surge, MaxUnavailable: &unavailable}}
}

func (w *world) deployment() *appsv1.Deployment {
	return w.store.objects["Deployment"]["web"].(*appsv1.Deployment)
}

func (w *world) pods() []*v1.Pod { return list[*v1.Pod](w.store, "Pod") }

// perform applies a controller's write, under the checker's eye.
func (w *world) perform(write reconcile.Write) (cluster.Object, error) {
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
		w.late = append(w.late, lateWrite{write, w.now.Add(reconcile.DoubtWindow - time.Second)})
	}
	return 0
}

// endDoubts lands or drops late writes. One can land until a later write to its object is answered, its window ends, or its process has ended.
func (w *world) endDoubts(ends func(lateWrite) bool) {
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

func (w *world) edit(change func(*appsv1.DeploymentSpec)) {
	d := w.deployment().DeepCopy()
	change(&d.Spec)
	// It has the newest version, so it cannot conflict.
	_, _ = w.store.apply(reconcile.Write{Verb: reconcile.Update, Object: d}, w.now)
	w.checker.allow(d)
}

func (w *world) userActs() {
	w.edit(func(spec *appsv1.DeploymentSpec) {
		switch choice := w.random.IntN(10); {
		case choice < 2:
			spec.Paused = !spec.Paused && choice == 0
		case choice < 5 && !w.steady:
			spec.Replicas = new(w.random.Int32N(8))
		case choice == 5 && !w.steady && spec.Strategy.RollingUpdate != nil:
			spec.Strategy = w.rollingStrategy()
		default:
			spec.Template.Spec.Containers[0].Image = pick(w, "v0", "v1", "v2", "v3", brokenImage)
		}
	})
}

// nodeMoves lists what the scheduler and the nodes could do next.
func (w *world) nodeMoves() (moves []func()) {
	for _, pod := range w.pods() {
		change := func(removed bool, apply func(*v1.Pod)) {
			moves = append(moves, func() {
				next := pod.DeepCopy()
				apply(next)
				w.store.commit(next, removed)
			})
		}
		switch {
		case pod.DeletionTimestamp != nil:
			change(true, func(*v1.Pod) {})
		case pod.Spec.NodeName == "":
			change(false, func(pod *v1.Pod) { pod.Spec.NodeName = pick(w, "a", "b") })
		case len(pod.Status.Conditions) == 0 && pod.Spec.Containers[0].Image != brokenImage:
			change(false, func(pod *v1.Pod) {
				pod.Status.Phase = v1.PodRunning
				pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now.Truncate(time.Second))}}
			})
		}
	}
	return moves
}

// controllerMoves lists the events that could arrive and the tasks that could go on.
func (w *world) controllerMoves() (moves []func()) {
	for _, kind := range simulatedKinds() {
		if len(w.store.unseen[kind]) > 0 && kind != w.lagging {
			moves = append(moves, func() { w.process.deliver(kind) })
		}
	}
	for _, t := range w.process.tasks {
		if t.runnable(w.now) {
			moves = append(moves, func() { w.process.advance(t) })
		}
	}
	return moves
}

func (w *world) injectFaults() {
	if w.chance(w.faults.lag) {
		if w.lagging != "" && w.chance(0.3) {
			w.process.relist(w.lagging)
		}
		w.lagging = pick(w, append(simulatedKinds(), "", "")...)
	}
	if objects := list[cluster.Object](w.store, pick(w, simulatedKinds()...)); len(objects) > 0 && w.chance(w.faults.rival) {
		w.store.commit(clone(pick(w, objects...)), false)
	}
	if w.chance(w.faults.loss) && len(w.pods()) > 0 {
		w.checker.losses++
		if pod := pick(w, w.pods()...).DeepCopy(); w.chance(0.5) {
			_, _ = w.store.apply(reconcile.Write{Verb: reconcile.Delete, Object: pod}, w.now)
		} else {
			pod.Status.Conditions = nil
			w.store.commit(pod, false)
		}
	}
	if w.chance(w.faults.restart) {
		w.counts.restarts++
		w.process.stop()
		w.endDoubts(func(lateWrite) bool { return true })
		w.process = w.startProcess()
	}
	w.endDoubts(func(lateWrite) bool { return w.chance(0.05) })
}

// step makes one move, and reports whether there was one to make, now or later.
func (w *world) step() bool {
	moves := w.controllerMoves()
	if w.lagging == "" && len(moves)+len(w.late) == 0 && !slices.ContainsFunc(w.process.tasks, func(t *task) bool { return t.resume != nil }) {
		w.checker.atRest(w)
	}
	// Nodes are slower than controllers.
	if len(moves) == 0 || w.chance(0.2) {
		moves = append(moves, w.nodeMoves()...)
	}
	next := w.now.Add(5 * time.Millisecond)
	if len(moves) > 0 {
		pick(w, moves...)()
	} else if w.lagging != "" {
		w.lagging = ""
	} else if next = w.nextTimer(); next.IsZero() {
		return false
	}
	w.endDoubts(func(late lateWrite) bool { return !next.Before(late.until) })
	w.now = next
	return true
}

// nextTimer leaves out what lies minutes ahead, which is only a progress deadline.
func (w *world) nextTimer() time.Time {
	var timers reconcile.Plan
	for _, t := range w.process.tasks {
		if t.resume == nil {
			timers = timers.WakeAt(t.due)
		} else if t.wake.After(w.now) {
			timers = timers.WakeAt(t.wake)
		}
	}
	if timers.Wake.After(w.now.Add(2 * time.Minute)) {
		return time.Time{}
	}
	return timers.Wake
}

// play returns the first broken promise.
func (w *world) play() error {
	defer func() { w.process.stop(); w.counts.revisions = int(w.store.revision) }()
	for edits := 2 + w.random.IntN(4); edits > 0; edits-- {
		for range pick(w, 10, 60, 250, 400) {
			if w.injectFaults(); !w.step() {
				break
			}
		}
		w.userActs()
	}
	for range 200 {
		w.injectFaults()
		w.step()
	}
	w.faults, w.lagging = faults{}, ""
	w.edit(func(spec *appsv1.DeploymentSpec) {
		if spec.Paused = false; spec.Template.Spec.Containers[0].Image == brokenImage {
			spec.Template.Spec.Containers[0].Image = "mended"
		}
	})
	for steps := 0; w.checker.breach == nil && w.step(); steps++ {
		if steps > 5000 {
			return fmt.Errorf("%w: the controllers never come to rest", errNoConvergence)
		}
	}
	if w.checker.breach != nil {
		return w.checker.breach
	}
	return converged(w)
}
