package podgc

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type unscheduled struct{ pods *cache.Table[*v1.Pod] }

// ForUnscheduled fails the pods that were deleted before they had a node. The owner of a finalizer may be waiting for them to end.
func ForUnscheduled(state *cache.State) reconcile.Controller { return unscheduled{state.Pods} }

func deletedUnscheduled(pod *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && workload.Terminating(pod) && len(pod.Finalizers) > 0
}

func (u unscheduled) Watch(enqueue func(cache.Key)) {
	u.pods.Subscribe(func(_, now *v1.Pod) {
		if deletedUnscheduled(now) {
			enqueue(cache.KeyOf(now))
		}
	})
}

func (u unscheduled) Plan(key cache.Key, now time.Time, _ *reconcile.Failure) reconcile.Plan {
	if pod := u.pods.Get(key); deletedUnscheduled(pod) {
		return reconcile.Do(reconcile.Write{Verb: reconcile.UpdateStatus, Object: workload.AsFailed(pod, "deleted before it had a node", now)})
	}
	return reconcile.Plan{}
}
