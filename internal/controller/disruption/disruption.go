// Package disruption keeps the status of each PodDisruptionBudget, and decides by it whether a pod may be evicted.
//
// An eviction first enters its pod in the status, so that the next one sees it although the pod still looks healthy.
// Both that write and the controller's are conditional on the budget's version.
package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// deletionTimeout is how long an evicted pod that has not been deleted counts against its budget. It is Kubernetes' period.
const deletionTimeout = 2 * time.Minute

type controller struct{ state *cache.State }

// New returns the controller.
func New(state *cache.State) reconcile.Controller { return controller{state} }

// Selects reports whether a budget covers a pod of its namespace. One without a selector covers none, and one with an empty selector all.
func Selects(budget *policyv1.PodDisruptionBudget, pod *v1.Pod) bool {
	return workload.Selector(budget.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func (c controller) Watch(enqueue func(cache.Key)) {
	budgets := c.state.PodDisruptionBudgets
	budgets.Subscribe(func(old, now *policyv1.PodDisruptionBudget) { enqueue(cache.KeyOf(cache.Either(old, now))) })
	c.state.Pods.Subscribe(func(old, now *v1.Pod) {
		for _, budget := range budgets.InNamespace(cache.Either(old, now).Namespace) {
			if old != nil && Selects(budget, old) || now != nil && Selects(budget, now) {
				enqueue(cache.KeyOf(budget))
			}
		}
	})
	for _, owners := range c.scalable() {
		owners.Observe(func(old, now cache.Object) {
			if old != nil && now != nil && replicasOf(old) == replicasOf(now) && equality.Semantic.DeepEqual(old.GetOwnerReferences(), now.GetOwnerReferences()) {
				return
			}
			for _, budget := range budgets.InNamespace(cache.Either(old, now).GetNamespace()) {
				enqueue(cache.KeyOf(budget))
			}
		})
	}
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) (plan reconcile.Plan) {
	budget := c.state.PodDisruptionBudgets.Get(key)
	if budget == nil {
		return plan
	}
	selector := workload.Selector(budget.Spec.Selector)
	all := c.state.Pods.InNamespace(key.Namespace)
	pods := slices.DeleteFunc(slices.Clone(all), func(pod *v1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, Conditions: slices.Clone(budget.Status.Conditions)}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && beingEvicted(budget, pod, now) {
			evicted := budget.Status.DisruptedPods[pod.Name]
			status.DisruptedPods = withEntry(status.DisruptedPods, pod.Name, evicted)
			plan = plan.WakeAt(evicted.Add(deletionTimeout))
		}
		status.CurrentHealthy += workload.OneIf(healthy(budget, pod, now))
	}
	wanted, err := c.demandOf(budget, pods)
	status.ExpectedPods = wanted.expected
	status.DesiredHealthy = wanted.healthy
	if err == nil && wanted.expected > 0 {
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
	}
	setCondition(&status, err, now)
	if equality.Semantic.DeepEqual(status, budget.Status) {
		return plan
	}
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: &policyv1.PodDisruptionBudget{ObjectMeta: budget.ObjectMeta, Spec: budget.Spec, Status: status}}
	switch {
	case err != nil && failureOf(budget) != err.Error():
		write.Event = &reconcile.Event{About: budget, Warning: true, Reason: "CalculateExpectedPodCountFailed", Message: err.Error()}
	case wanted.unmanaged != "":
		write.Event = &reconcile.Event{About: budget, Warning: true, Reason: "UnmanagedPods", Message: fmt.Sprintf(
			"pod %s has no controller, so it is not among the expected pods; %s", wanted.unmanaged, useNumber)}
	case len(pods) == 0 && budget.Status.ObservedGeneration != budget.Generation:
		write.Event = &reconcile.Event{About: budget, Reason: "NoPods", Message: "the selector matches no pod"}
	}
	return plan.Then(confirmDeletions(budget, status.DisruptedPods, all, now)...).Then(write)
}

// confirmDeletions asks the store about each entry that is dropped before its time. The table may not show the evicted pod yet.
func confirmDeletions(budget *policyv1.PodDisruptionBudget, kept map[string]metav1.Time, pods []*v1.Pod, now time.Time) (checks []reconcile.Write) {
	for _, name := range slices.Sorted(maps.Keys(budget.Status.DisruptedPods)) {
		_, stays := kept[name]
		if stays || !now.Before(budget.Status.DisruptedPods[name].Add(deletionTimeout)) || len(validation.IsDNS1123Subdomain(name)) > 0 {
			continue
		}
		check := reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: budget.Namespace, Name: name}}}
		if i := slices.IndexFunc(pods, func(pod *v1.Pod) bool { return pod.Name == name }); i >= 0 {
			check = reconcile.Write{Verb: reconcile.Confirm, Object: pods[i]}
		}
		checks = append(checks, check)
	}
	return checks
}

func withEntry(entries map[string]metav1.Time, pod string, at metav1.Time) map[string]metav1.Time {
	if entries == nil {
		entries = map[string]metav1.Time{}
	}
	entries[pod] = at
	return entries
}

// beingEvicted reports whether a budget has let a pod go. A StatefulSet's next pod has the same name, and is younger than the entry.
func beingEvicted(budget *policyv1.PodDisruptionBudget, pod *v1.Pod, now time.Time) bool {
	evicted, listed := budget.Status.DisruptedPods[pod.Name]
	return listed && now.Before(evicted.Add(deletionTimeout)) && !evicted.Before(&pod.CreationTimestamp)
}

func healthy(budget *policyv1.PodDisruptionBudget, pod *v1.Pod, now time.Time) bool {
	return workload.Active(pod) && workload.Ready(pod) && !beingEvicted(budget, pod, now)
}

func setCondition(status *policyv1.PodDisruptionBudgetStatus, failure error, now time.Time) {
	condition := metav1.Condition{
		Type:               policyv1.DisruptionAllowedCondition,
		Status:             metav1.ConditionFalse,
		Reason:             policyv1.InsufficientPodsReason,
		ObservedGeneration: status.ObservedGeneration,
		LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
	}
	if failure != nil {
		condition.Reason = policyv1.SyncFailedReason
		condition.Message = failure.Error()
	} else if status.DisruptionsAllowed > 0 {
		condition.Status = metav1.ConditionTrue
		condition.Reason = policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

// failureOf is why the controller cannot work out a budget, or "".
func failureOf(budget *policyv1.PodDisruptionBudget) string {
	if c := meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition); c != nil && c.Reason == policyv1.SyncFailedReason {
		return c.Message
	}
	return ""
}
