package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/internal/controller/cache"
	"berth/internal/controller/disruption"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/statefulsets"
)

var errBudget = errors.New("an eviction has left fewer healthy pods than the budget keeps")

// drains evicts all pods at once, again and again. They are a StatefulSet's, so that their names come back.
type drains struct {
	*world
	least int
	// asked are the pods to evict, and granted those that have passed the budget, with the losses since.
	asked   map[types.UID]bool
	granted map[types.UID]int
}

func beginDrains(w *world) scenario {
	replicas := 2 + w.random.Int32N(4)
	spare := 1 + w.random.Int32N(replicas-1)
	w.act(reconcile.Create, &appsv1.StatefulSet{ObjectMeta: webMeta(), Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: webSelector(), Template: webTemplate("v0"), PodManagementPolicy: appsv1.ParallelPodManagement,
	}})
	spec := pick(w,
		policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(replicas - spare))},
		policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromString(fmt.Sprint(100*(replicas-spare)/replicas, "%")))},
		policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(spare))})
	spec.Selector = webSelector()
	w.act(reconcile.Create, &policyv1.PodDisruptionBudget{ObjectMeta: webMeta(), Spec: spec})
	return &drains{world: w, least: int(replicas - spare), asked: map[types.UID]bool{}, granted: map[types.UID]int{}}
}

func (d *drains) budget() *policyv1.PodDisruptionBudget {
	return d.store.objects["PodDisruptionBudget"]["web"].(*policyv1.PodDisruptionBudget)
}

func (*drains) kinds() []string {
	return []string{"StatefulSet", "ControllerRevision", "PodDisruptionBudget", "Pod"}
}

func (*drains) controllers(state *cache.State, _ func() string) []reconcile.Controller {
	return []reconcile.Controller{statefulsets.New(state), disruption.New(state)}
}

func (d *drains) userActs() {
	for _, pod := range d.pods() {
		d.asked[pod.UID] = true
	}
}

// moves include the API server's two steps of each eviction: the write of the budget, and the delete.
func (d *drains) moves() []func() {
	moves := d.nodeMoves()
	for _, pod := range d.pods() {
		if !d.asked[pod.UID] || pod.DeletionTimestamp != nil {
			continue
		}
		if losses, granted := d.granted[pod.UID]; granted {
			moves = append(moves, func() { d.delete(pod, losses) })
		} else if spent, err := disruption.Evict(d.budget(), pod, d.pods(), d.clock()); err == nil && d.readyFor(pod, 0) {
			moves = append(moves, func() {
				d.counts.checkedCreates++
				d.granted[pod.UID] = 0
				if d.without != disruptedPods {
					d.act(reconcile.UpdateStatus, spent)
				}
			})
		}
	}
	return moves
}

func (d *drains) delete(pod *v1.Pod, losses int) {
	d.counts.checkedDeletes++
	d.act(reconcile.Delete, pod)
	if healthy := len(slices.DeleteFunc(d.pods(), func(pod *v1.Pod) bool { return !d.readyFor(pod, 0) })); healthy < d.least-losses {
		d.report(fmt.Errorf("%w: %d of %d", errBudget, healthy, d.least-losses))
	}
}

func (d *drains) lose() {
	lost := d.losePod()
	for uid := range d.granted {
		d.granted[uid] += lost
	}
}

func (*drains) afterWrite(reconcile.Write, cache.Object) {}

func (*drains) atRest() {}

func (d *drains) mend() { d.userActs() }

func (d *drains) horizon() time.Time { return d.now.Add(3 * time.Minute) }

func (d *drains) converged() error {
	replicas := *d.statefulSet().Spec.Replicas
	status := d.budget().Status
	if slices.ContainsFunc(d.pods(), func(pod *v1.Pod) bool { return d.asked[pod.UID] }) || len(status.DisruptedPods) > 0 ||
		status.ExpectedPods != replicas || status.CurrentHealthy != replicas || int(status.DisruptionsAllowed) != int(replicas)-d.least {
		return fmt.Errorf("%w: a pod is left, or the status is wrong: %+v", errNoConvergence, status)
	}
	return nil
}
