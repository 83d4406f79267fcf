// Package typechecking writes into each ValidatingAdmissionPolicy's status where its expressions do not fit the kinds that it matches.
package typechecking

import (
	"time"

	v1 "k8s.io/api/admissionregistration/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

const retryAfter = 10 * time.Second

// Check returns a policy's warnings.
type Check func(*v1.ValidatingAdmissionPolicy) ([]v1.ExpressionWarning, error)

type controller struct {
	policies *cache.Table[*v1.ValidatingAdmissionPolicy]
	check    Check
}

// New returns the controller. Its plan reads the server's schemas through check, once for each generation of a policy.
func New(policies *cache.Table[*v1.ValidatingAdmissionPolicy], check Check) reconcile.Controller {
	return controller{policies, check}
}

func (c controller) Watch(enqueue func(cache.Key)) {
	c.policies.Subscribe(func(old, now *v1.ValidatingAdmissionPolicy) { enqueue(cache.KeyOf(cache.Either(old, now))) })
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	policy := c.policies.Get(key)
	if policy == nil || policy.Status.ObservedGeneration >= policy.Generation {
		return reconcile.Plan{}
	}
	warnings, err := c.check(policy)
	if err != nil {
		return reconcile.Plan{}.WakeAt(now.Add(retryAfter))
	}
	next := policy.DeepCopy()
	next.Status.ObservedGeneration = policy.Generation
	next.Status.TypeChecking = &v1.TypeChecking{ExpressionWarnings: warnings}
	return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: next})
}
