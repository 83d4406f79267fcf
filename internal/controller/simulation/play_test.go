package simulation

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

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

// losePod deletes a pod, or makes it unready for a while. It returns how many it has lost.
func (w *world) losePod() int {
	if len(w.pods()) == 0 {
		return 0
	}
	if pod := pick(w, w.pods()...).DeepCopy(); w.chance(0.5) {
		w.act(reconcile.Delete, pod)
	} else {
		pod.Status.Conditions = nil
		w.store.commit(pod, false)
	}
	return 1
}

// controllerMoves lists the events that could arrive and the tasks that could go on.
func (w *world) controllerMoves() (moves []func()) {
	for _, kind := range w.scenario.kinds() {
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
		w.lagging = pick(w, append(w.scenario.kinds(), "", "")...)
	}
	if objects := list[cache.Object](w.store, pick(w, w.scenario.kinds()...)); len(objects) > 0 && w.chance(w.faults.rival) {
		w.store.commit(clone(pick(w, objects...)), false)
	}
	if w.chance(w.faults.loss) {
		w.scenario.lose()
	}
	if w.chance(w.faults.restart) {
		w.counts.restarts++
		w.process.stop()
		w.settleLateWrites(func(lateWrite) bool { return true })
		w.process = w.startProcess()
	}
	w.settleLateWrites(func(lateWrite) bool { return w.chance(0.05) })
}

// step makes one move, and reports whether there was one to make, now or later.
func (w *world) step() bool {
	moves := w.controllerMoves()
	if w.lagging == "" && len(moves)+len(w.late) == 0 && !slices.ContainsFunc(w.process.tasks, func(t *task) bool { return t.resume != nil }) {
		w.scenario.atRest()
	}
	// Nodes are slower than controllers.
	if len(moves) == 0 || w.chance(0.2) {
		moves = append(moves, w.scenario.moves()...)
	}
	next := w.now.Add(5 * time.Millisecond)
	if len(moves) > 0 {
		pick(w, moves...)()
	} else if w.lagging != "" {
		w.lagging = ""
	} else {
		next = w.nextTimer()
		if next.IsZero() {
			return false
		}
	}
	w.settleLateWrites(func(late lateWrite) bool { return !next.Before(late.until) })
	w.now = next
	return true
}

func (w *world) nextTimer() time.Time {
	var timers reconcile.Plan
	for _, t := range w.process.tasks {
		if t.resume == nil {
			timers = timers.WakeAt(t.due)
		} else if t.wake.After(w.now) {
			timers = timers.WakeAt(t.wake)
		}
	}
	if timers.Wake.After(w.scenario.horizon()) {
		return time.Time{}
	}
	return timers.Wake
}

// play returns the first broken promise.
func (w *world) play() error {
	defer func() {
		w.process.stop()
		w.counts.revisions = int(w.store.revision)
	}()
	for edits := 2 + w.random.IntN(4); edits > 0; edits-- {
		for range pick(w, 10, 60, 250, 400) {
			w.injectFaults()
			if !w.step() {
				break
			}
		}
		w.scenario.userActs()
	}
	for range 200 {
		w.injectFaults()
		w.step()
	}
	w.faults = faults{}
	w.lagging = ""
	w.scenario.mend()
	for steps := 0; w.breach == nil && w.step(); steps++ {
		if steps > 5000 {
			return fmt.Errorf("%w: the controllers never come to rest", errNoConvergence)
		}
	}
	if w.breach != nil {
		return w.breach
	}
	return w.scenario.converged()
}
