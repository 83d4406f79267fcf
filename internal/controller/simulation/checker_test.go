package simulation

import (
	"errors"
	"fmt"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/controller/reconcile"
)

var (
	errSurge         = errors.New("more pods than maxSurge allows")
	errUnavailable   = errors.New("fewer available pods than maxUnavailable allows")
	errOverlap       = errors.New("a pod of another revision exists under Recreate")
	errTwice         = errors.New("a pod was replaced under Recreate while it was terminating")
	errNoConvergence = errors.New("the rollout did not finish")
)

// checker looks at the store at each revision in which a controller adds or removes a pod. It shares no code with the controllers.
//
// A controller cannot obey what it has not heard of. So after an edit the looser of the old and new bounds hold,
// and each pod that was lost to a fault is allowed for, until the controllers are at rest.
type checker struct {
	most, least, losses int
}

func limits(d *appsv1.Deployment) (most, least int) {
	replicas := int(*d.Spec.Replicas)
	rolling := d.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return replicas, 0
	}
	resolve := func(bound *intstr.IntOrString, round func(float64) float64) int {
		var percent int
		if _, err := fmt.Sscanf(bound.StrVal, "%d%%", &percent); err != nil {
			return int(bound.IntVal)
		}
		return int(round(float64(replicas*percent) / 100))
	}
	surge := resolve(rolling.MaxSurge, math.Ceil)
	unavailable := resolve(rolling.MaxUnavailable, math.Floor)
	if surge+unavailable == 0 {
		unavailable = 1
	}
	return replicas + surge, replicas - unavailable
}

func (c *checker) reset(d *appsv1.Deployment) {
	c.most, c.least = limits(d)
	c.losses = 0
}

func (c *checker) allow(d *appsv1.Deployment) {
	most, least := limits(d)
	c.most = max(c.most, most)
	c.least = min(c.least, least)
}

func (c *checker) atRest(w *world) {
	d := w.deployment()
	sizes := 0
	for _, set := range list[*appsv1.ReplicaSet](w.store, "ReplicaSet") {
		sizes += int(*set.Spec.Replicas)
		if set.Status.Replicas != *set.Spec.Replicas || len(set.Status.Conditions) > 0 {
			return
		}
	}
	// A write that was refused waits for its retry.
	for _, t := range w.process.tasks {
		if !t.due.IsZero() && t.due.Before(w.now.Add(2*time.Minute)) {
			return
		}
	}
	if most, _ := limits(d); sizes <= most {
		c.reset(d)
	}
}

func available(w *world, pod *v1.Pod) bool {
	return w.readyFor(pod, w.deployment().Spec.MinReadySeconds)
}

func (w *world) readyFor(pod *v1.Pod, seconds int32) bool {
	return pod != nil && pod.DeletionTimestamp == nil && len(pod.Status.Conditions) > 0 &&
		w.now.Sub(pod.Status.Conditions[0].LastTransitionTime.Time) >= time.Duration(seconds)*time.Second
}

func (c *checker) afterWrite(w *world, verb reconcile.Verb, pod, before *v1.Pod) (breach error) {
	active := 0
	ready := 0
	others := 0
	for _, other := range w.pods() {
		if other.DeletionTimestamp == nil {
			active++
		}
		if available(w, other) {
			ready++
		}
		if other.OwnerReferences[0].UID != pod.OwnerReferences[0].UID {
			others++
		}
	}
	switch {
	case verb == reconcile.Create:
		w.counts.checkedCreates++
		if active > c.most {
			breach = fmt.Errorf("%w: %d of %d", errSurge, active, c.most)
		} else if others > 0 && w.deployment().Spec.Strategy.RollingUpdate == nil {
			breach = errOverlap
		} else if len(w.pods()) > c.most && w.deployment().Spec.Strategy.RollingUpdate == nil {
			breach = errTwice
		}
	case verb == reconcile.Delete && available(w, before):
		w.counts.checkedDeletes++
		if ready < c.least-c.losses {
			breach = fmt.Errorf("%w: %d of %d", errUnavailable, ready, c.least-c.losses)
		}
	}
	return breach
}

func converged(w *world) error {
	d := w.deployment()
	pods := w.pods()
	wanted := *d.Spec.Replicas
	status := d.Status
	for _, pod := range pods {
		if !available(w, pod) || pod.Spec.Containers[0].Image != d.Spec.Template.Spec.Containers[0].Image {
			return fmt.Errorf("%w: pod %s is left", errNoConvergence, pod.Name)
		}
	}
	sets := len(w.store.objects["ReplicaSet"])
	if len(pods) != int(wanted) || sets > 1+int(*d.Spec.RevisionHistoryLimit) || status.ObservedGeneration != d.Generation ||
		status.Replicas != wanted || status.UpdatedReplicas != wanted || status.AvailableReplicas != wanted {
		return fmt.Errorf("%w: %d pods of %d, %d ReplicaSets, status %+v", errNoConvergence, len(pods), wanted, sets, status)
	}
	return nil
}
