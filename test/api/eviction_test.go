package api

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth/test/framework/host"
)

func TestEvictionsAtOnceKeepWithinTheirBudget(t *testing.T) {
	onEmbedded(t, func(c *cluster) {
		h, budgets := c.h, c.Client.PolicyV1().PodDisruptionBudgets("default")
		run := func(name string, phase v1.PodPhase, ready v1.ConditionStatus) {
			pod := create(c, c.pods(), newPod(name, "node"))
			pod.Status.Phase = phase
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: ready}}
			h.Must(errorOf(c.pods().UpdateStatus(c.ctx, pod, metav1.UpdateOptions{})))
		}
		evict := func(name string, options metav1.DeleteOptions) error {
			return c.pods().EvictV1(c.ctx, &policyv1.Eviction{ObjectMeta: named(name), DeleteOptions: &options})
		}
		const pods, spare = 12, 3
		for i := range pods {
			run(fmt.Sprint("web-", i), v1.PodRunning, v1.ConditionTrue)
		}
		spec := policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: new(intstr.FromInt32(pods - spare))}
		budget := create(c, budgets, &policyv1.PodDisruptionBudget{ObjectMeta: named("web"), Spec: spec})
		// The client would try again by itself.
		unobserved := c.Client.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name("web-0").SubResource("eviction").MaxRetries(0).
			SetHeader("Content-Type", "application/json").Body([]byte(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"web-0"}}`))
		c.fails(unobserved.Do(c.ctx).Error(), apierrors.IsTooManyRequests, "PodDisruptionBudget web is still being worked out")
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, ExpectedPods: pods, CurrentHealthy: pods, DesiredHealthy: pods - spare, DisruptionsAllowed: spare}
		h.Must(errorOf(budgets.UpdateStatus(c.ctx, budget, metav1.UpdateOptions{})))

		// None of these costs the budget anything.
		h.Must(evict("web-0", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		c.fails(evict("web-0", *metav1.NewPreconditionDeleteOptions("another")), apierrors.IsConflict)
		run("unready", v1.PodRunning, v1.ConditionFalse)
		h.Must(evict("unready", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		h.Must(evict("unready", metav1.DeleteOptions{}))

		var evicted, refused atomic.Int32
		var evictions sync.WaitGroup
		for i := range pods {
			evictions.Go(func() {
				if err := evict(fmt.Sprint("web-", i), metav1.DeleteOptions{}); err == nil {
					evicted.Add(1)
				} else if apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
					refused.Add(1)
				}
			})
		}
		evictions.Wait()
		budget, err := budgets.Get(c.ctx, "web", metav1.GetOptions{})
		h.Must(err)
		host.Equal(h, "evicted, refused, entered and allowed", fmt.Sprint(evicted.Load(), refused.Load(), len(budget.Status.DisruptedPods), budget.Status.DisruptionsAllowed), "3 9 3 0")
		for i := range pods {
			pod := c.pod(fmt.Sprint("web-", i))
			_, entered := budget.Status.DisruptedPods[pod.Name]
			host.Equal(h, pod.Name+" is deleted and marked", fmt.Sprint(pod.DeletionTimestamp != nil, len(pod.Status.Conditions) > 1), fmt.Sprint(entered, entered))
		}

		create(c, budgets, &policyv1.PodDisruptionBudget{ObjectMeta: named("second"), Spec: spec})
		run("covered", v1.PodRunning, v1.ConditionTrue)
		c.fails(evict("covered", metav1.DeleteOptions{}), apierrors.IsInternalError, "more than one PodDisruptionBudget", "second and web")
		run("pending", v1.PodPending, v1.ConditionFalse)
		h.Must(evict("pending", metav1.DeleteOptions{}))
	})
}
