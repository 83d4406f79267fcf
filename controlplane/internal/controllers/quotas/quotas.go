// Package quotas shows in each ResourceQuota's status what is used of it. Admission counts for itself, and never reads that.
package quotas

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/controlplane/internal/quota"
	"berth/internal/api/apifield"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
)

type controller struct {
	state  *cache.State
	quotas *cache.Table[*v1.ResourceQuota]
}

// New returns the controller.
func New(state *cache.State, quotas *cache.Table[*v1.ResourceQuota]) reconcile.Controller {
	return controller{state, quotas}
}

func (c controller) Watch(enqueue func(cache.Key)) {
	c.state.ObserveObjects(func(kind cache.Kind, old, now cache.Object) {
		changed := cache.Either(old, now)
		for _, limit := range c.quotas.InNamespace(changed.GetNamespace()) {
			if limit.UID == changed.GetUID() || len(quota.Limited(limit, kind.Resource().GroupResource())) > 0 {
				enqueue(cache.KeyOf(limit))
			}
		}
	})
}

func (c controller) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) (plan reconcile.Plan) {
	limit := c.quotas.Get(key)
	if limit == nil {
		return plan
	}
	status := v1.ResourceQuotaStatus{Hard: limit.Spec.Hard, Used: v1.ResourceList{}}
	for _, kind := range c.state.Kinds() {
		resource := kind.Resource().GroupResource()
		if len(quota.Limited(limit, resource)) == 0 {
			continue
		}
		objects := kind.ObjectsIn(key.Namespace)
		maps.Copy(status.Used, quota.Used(limit, resource, now, objects...))
		for _, object := range objects {
			if pod, isPod := object.(*v1.Pod); isPod && quota.ReleasedAt(pod).After(now) {
				plan = plan.WakeAt(quota.ReleasedAt(pod))
			}
		}
	}
	if apifield.Equal(status, limit.Status) {
		return plan
	}
	next := limit.DeepCopy()
	next.Status = status
	return plan.Then(reconcile.Write{Verb: reconcile.UpdateStatus, Object: next})
}
