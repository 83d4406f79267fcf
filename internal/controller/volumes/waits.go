package volumes

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

// repeatEvery keeps the Event of a wait from expiring.
const repeatEvery = 30 * time.Minute

// step is either writes, or what a claim waits for, or nothing.
type step struct {
	plan reconcile.Plan
	wait wait
}

type wait struct {
	warning         bool
	reason, message string
}

func write(stages ...reconcile.Write) step {
	var plan reconcile.Plan
	for _, stage := range stages {
		plan = plan.Then(stage)
	}
	return step{plan: plan}
}

func waitFor(reason, message string) step { return step{wait: wait{reason: reason, message: message}} }

func stuck(reason, message string) step {
	return step{wait: wait{warning: true, reason: reason, message: message}}
}

// waits keeps a claim from repeating an Event at each change around it. No decision depends on it.
type waits struct {
	mu   sync.Mutex
	said map[cache.Key]said
}

type said struct {
	claim types.UID
	wait  wait
	at    time.Time
}

func (w *waits) plan(key cache.Key, claim *v1.PersistentVolumeClaim, next step, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	w.mu.Lock()
	defer w.mu.Unlock()
	if next.wait == (wait{}) {
		delete(w.said, key)
		return next.plan
	}
	last := w.said[key]
	if again := last.at.Add(repeatEvery); failure == nil && last.claim == claim.UID && last.wait == next.wait && now.Before(again) {
		return reconcile.Plan{Wake: again}
	}
	if w.said == nil {
		w.said = map[cache.Key]said{}
	}
	w.said[key] = said{claim: claim.UID, wait: next.wait, at: now}
	event := &reconcile.Event{About: claim, Warning: next.wait.warning, Reason: next.wait.reason, Message: next.wait.message}
	return reconcile.Do(reconcile.Write{Verb: reconcile.Confirm, Object: claim, Event: event}).WakeAt(now.Add(repeatEvery))
}
