package disruption

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"berth/internal/controller/workload"
)

// maxDisruptedPods keeps a status small while the controller does not empty it.
const maxDisruptedPods = 2000

// Exempt reports whether a pod may be evicted whatever its budgets say, as it serves nobody.
func Exempt(pod *v1.Pod) bool { return !workload.Active(pod) || pod.Status.Phase == v1.PodPending }

// Refusal says why a budget holds a pod.
type Refusal struct {
	Message string
	// Unobserved is set if the controller has yet to work the budget out, which takes a moment.
	Unobserved bool
	// Unhealthy are the pods that the budget waits for.
	Unhealthy []*v1.Pod
}

func (r *Refusal) Error() string { return r.Message }

// Evict returns a budget as it must be stored before one of its pods is deleted, or a Refusal.
// The pods are the namespace's, read after the budget. They are counted again, as the status may not show a new failure yet.
func Evict(budget *policyv1.PodDisruptionBudget, pod *v1.Pod, pods []*v1.Pod, now time.Time) (*policyv1.PodDisruptionBudget, error) {
	ready := workload.Ready(pod)
	if !ready && ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow {
		return budget, nil
	}
	status := &budget.Status
	name := "PodDisruptionBudget " + budget.Name
	if status.ObservedGeneration < budget.Generation || len(status.DisruptedPods) >= maxDisruptedPods {
		return nil, &Refusal{Message: name + " is still being worked out", Unobserved: true}
	}
	if failure := failureOf(budget); failure != "" {
		return nil, &Refusal{Message: name + " cannot be worked out: " + failure}
	}
	selector := workload.Selector(budget.Spec.Selector)
	others := slices.DeleteFunc(slices.Clone(pods), func(other *v1.Pod) bool {
		return other.Name == pod.Name || workload.Finished(other) || !selector.Matches(labels.Set(other.Labels))
	})
	unhealthy := slices.DeleteFunc(slices.Clone(others), func(other *v1.Pod) bool { return healthy(budget, other, now) })
	staying := int32(len(others) - len(unhealthy))
	repeated := beingEvicted(budget, pod, now)
	switch {
	case status.ExpectedPods == 0 && status.DisruptionsAllowed == 0 && status.DesiredHealthy == 0:
		return nil, &Refusal{Message: name + " expects no pods, and so lets none go; " + useNumber}
	case staying < status.DesiredHealthy:
		return nil, &Refusal{Message: shortfall(name, budget, staying, ready), Unhealthy: unhealthy}
	case !ready:
		return budget, nil
	case status.DisruptionsAllowed <= 0 && !repeated:
		return nil, &Refusal{Message: name + " allows no disruption yet", Unhealthy: unhealthy}
	}
	spent := budget.DeepCopy()
	if !repeated {
		spent.Status.DisruptionsAllowed--
	}
	// Another server's clock may be ahead, and the entry must not seem older than its pod.
	at := metav1.NewTime(now).Rfc3339Copy()
	if at.Before(&pod.CreationTimestamp) {
		at = pod.CreationTimestamp
	}
	spent.Status.DisruptedPods = withEntry(spent.Status.DisruptedPods, pod.Name, at)
	setCondition(&spent.Status, nil, now)
	return spent, nil
}

func shortfall(name string, budget *policyv1.PodDisruptionBudget, staying int32, ready bool) string {
	status := &budget.Status
	message := fmt.Sprintf("%s needs %d healthy, and %d would be left", name, status.DesiredHealthy, staying)
	switch {
	case !ready:
		return message + "; unhealthyPodEvictionPolicy: AlwaysAllow would let this pod go, as it is not ready"
	case status.DesiredHealthy >= status.ExpectedPods:
		return message + "; it can spare none of its pods, so add a replica or loosen it"
	}
	return message
}
