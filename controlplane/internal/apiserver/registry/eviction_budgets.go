package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"berth/internal/controller/disruption"
)

// violation is Kubernetes' sentence, which tools look for.
const violation = "Cannot evict pod as it would violate the pod's disruption budget."

// askBudget fails unless the pod's budget lets it go, and enters the pod there. It reports whether the pod has a budget.
func (r *Registry) askBudget(ctx context.Context, pod *v1.Pod, dryRun bool) (covered bool, err error) {
	budgets := r.builtin(policyv1.Resource("poddisruptionbudgets"))
	all, err := listIn[*policyv1.PodDisruptionBudget](ctx, budgets, pod.Namespace)
	if err != nil {
		return false, err
	}
	var names []string
	for _, budget := range all {
		if disruption.Selects(budget, pod) {
			names = append(names, budget.Name)
		}
	}
	if len(names) == 0 {
		return false, nil
	}
	if len(names) > 1 {
		return true, apierrors.NewInternalError(fmt.Errorf("pod %s has more than one PodDisruptionBudget, which an eviction cannot honour; change the selectors of %s",
			pod.Name, strings.Join(names, " and ")))
	}
	key, err := budgets.KeyFunc(ctx, names[0])
	if err != nil {
		return true, fmt.Errorf("finding PodDisruptionBudget %s: %w", names[0], err)
	}
	// The store calls this again whenever another eviction or the controller has come between.
	err = budgets.Storage.GuaranteedUpdate(ctx, key, &policyv1.PodDisruptionBudget{}, false, nil, storage.SimpleUpdate(func(budget runtime.Object) (runtime.Object, error) {
		pods, err := listIn[*v1.Pod](ctx, r.builtin(v1.Resource("pods")), pod.Namespace)
		if err != nil {
			return nil, err
		}
		return disruption.Evict(budget.(*policyv1.PodDisruptionBudget), pod, pods, time.Now())
	}), dryRun, nil)
	if refusal, refused := errors.AsType[*disruption.Refusal](err); refused {
		return true, r.tooManyEvictions(ctx, refusal)
	}
	if err != nil && !storage.IsNotFound(err) {
		return true, fmt.Errorf("entering pod %s in PodDisruptionBudget %s: %w", pod.Name, names[0], err)
	}
	return true, nil
}

// tooManyEvictions has the cause in its message too, as kubectl drain prints nothing else.
func (r *Registry) tooManyEvictions(ctx context.Context, refusal *disruption.Refusal) error {
	cause := strings.Join(append([]string{refusal.Message}, r.explainUnhealthy(ctx, refusal.Unhealthy)...), "; ")
	retrySeconds := 0
	if refusal.Unobserved {
		retrySeconds = 1
	}
	err := apierrors.NewTooManyRequests(violation+" "+cause, retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return err
}
