// Package autoscalers sets the replicas of each HorizontalPodAutoscaler's target by its pods' CPU and memory.
//
// A plan makes no call, so the Poller measures first and then has the autoscalers planned.
package autoscalers

import (
	"fmt"
	"sync"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/autoscaling"
	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/usage"
)

// controller implements reconcile.Controller.
type controller struct {
	state   *cache.State
	catalog *catalog.Catalog
	enqueue func(cache.Key)

	mu sync.Mutex
	// tracked has an entry for each autoscaler whose pods have been measured.
	tracked map[types.UID]*tracked
	// readings has one for each autoscaler of a custom resource.
	readings map[types.UID]*scaleReading
}

type tracked struct {
	// reports needs the controller's lock.
	reports usage.Reports
	// history belongs to the autoscaler's plan.
	history history
}

func newController(state *cache.State, resources *catalog.Catalog) *controller {
	return &controller{state: state, catalog: resources, tracked: map[types.UID]*tracked{}, readings: map[types.UID]*scaleReading{}}
}

// Watch subscribes to nothing, as only a new measurement is worth a new plan.
func (c *controller) Watch(enqueue func(cache.Key)) { c.enqueue = enqueue }

func (c *controller) setReports(autoscaler *v2.HorizontalPodAutoscaler, reports usage.Reports) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tracked[autoscaler.UID] == nil {
		c.tracked[autoscaler.UID] = &tracked{}
	}
	c.tracked[autoscaler.UID].reports = reports
}

func (c *controller) forget(uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tracked, uid)
	delete(c.readings, uid)
}

// recall gives a nil history for an autoscaler that has not been measured.
func (c *controller) recall(uid types.UID) (usage.Reports, *history) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.tracked[uid]; known != nil {
		return known.reports, &known.history
	}
	return usage.Reports{}, nil
}

func (c *controller) Plan(key cache.Key, now time.Time, failure *reconcile.Failure) reconcile.Plan {
	autoscaler := c.state.HorizontalPodAutoscalers.Get(key)
	if autoscaler == nil || autoscaler.DeletionTimestamp != nil {
		return reconcile.Plan{}
	}
	reports, past := c.recall(autoscaler.UID)
	if past == nil {
		return reconcile.Plan{}
	}
	status := newStatus(autoscaler, now)
	scaled, err := c.targetOf(autoscaler)
	if err != nil {
		status.set(v2.AbleToScale, false, "FailedGetScale", err.Error())
		return reconcile.Do(statusWrites(autoscaler, status)...)
	}
	if scaled.reading != nil && scaled.reading.outdated && failure == nil {
		return reconcile.Plan{}
	}
	if changed, happened := past.observe(scaled.GetUID(), scaled.replicas, now); happened {
		status.LastScaleTime = new(metav1.NewTime(changed).Rfc3339Copy())
	}
	status.set(v2.AbleToScale, true, "SucceededGetScale", "the target has been found")
	status.CurrentReplicas = scaled.replicas
	replicas, cause := decide(input{
		autoscaler: autoscaler,
		behavior:   autoscaling.BehaviorOf(autoscaler),
		replicas:   scaled.replicas,
		pods:       c.podsOf(scaled),
		rival:      c.rivalOf(autoscaler, scaled),
		reports:    reports,
		now:        now,
	}, past, status)
	status.DesiredReplicas = replicas
	if replicas == scaled.replicas {
		return reconcile.Do(statusWrites(autoscaler, status)...)
	}

	past.attempt(scaled.replicas, replicas, now)
	rescale := scaled.rescale(replicas)
	rescale.Event = &reconcile.Event{
		About:         autoscaler,
		Reason:        "SuccessfulRescale",
		Message:       fmt.Sprintf("scaled from %d to %d, as %s", scaled.replicas, replicas, cause),
		FailureReason: "FailedRescale",
	}
	if failure != nil && failure.Verb == rescale.Verb {
		status.set(v2.AbleToScale, false, "FailedUpdateScale", "the target's replicas cannot be set: "+failure.Err.Error())
		return reconcile.Do(statusWrites(autoscaler, status)...).Then(rescale)
	}
	status.set(v2.AbleToScale, true, "SucceededRescale", fmt.Sprintf("the target's replicas have been set to %d", replicas))
	status.LastScaleTime = new(metav1.NewTime(now).Rfc3339Copy())
	return reconcile.Do(rescale).Then(statusWrites(autoscaler, status)...)
}

// statusWrites is empty if the status has not changed. A problem gets its Event when it first appears.
func statusWrites(autoscaler *v2.HorizontalPodAutoscaler, next *status) []reconcile.Write {
	if equality.Semantic.DeepEqual(next.HorizontalPodAutoscalerStatus, autoscaler.Status) {
		return nil
	}
	updated := &v2.HorizontalPodAutoscaler{ObjectMeta: autoscaler.ObjectMeta, Spec: autoscaler.Spec, Status: next.HorizontalPodAutoscalerStatus}
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: updated}
	before, _ := Problem(autoscaler)
	if problem, found := Problem(updated); found && problem.Reason != before.Reason {
		write.Event = &reconcile.Event{About: autoscaler, Warning: true, Reason: problem.Reason, Message: problem.Message}
	}
	return []reconcile.Write{write}
}

// input is what one decision goes by.
type input struct {
	autoscaler *v2.HorizontalPodAutoscaler
	// behavior has its defaults.
	behavior *v2.HorizontalPodAutoscalerBehavior
	// replicas are those of the target's spec.
	replicas int32
	pods     []*v1.Pod
	// rival names another autoscaler of the same pods, or is "".
	rival   string
	reports usage.Reports
	now     time.Time
}

// decide returns the replicas that the target should have, and why if that is a change.
func decide(in input, past *history, status *status) (replicas int32, cause string) {
	spec := &in.autoscaler.Spec
	switch {
	case in.replicas == 0:
		status.set(v2.ScalingActive, false, ReasonDisabled, "the target has been scaled to 0, which switches its autoscaler off")
		return 0, ""
	case in.rival != "":
		status.set(v2.ScalingActive, false, "AmbiguousSelector", "the autoscaler "+in.rival+" has the same pods; remove one of the two")
		return in.replicas, ""
	}
	proposed, usable := propose(in, status)
	if bounded := min(max(in.replicas, *spec.MinReplicas), spec.MaxReplicas); bounded != in.replicas {
		return bounded, "the replicas must be from minReplicas to maxReplicas"
	}
	if !usable {
		return in.replicas, ""
	}
	return past.restrain(in, proposed.replicas, status), proposed.cause
}
