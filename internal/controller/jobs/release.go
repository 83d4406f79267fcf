package jobs

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

type releaser struct{ state *cache.State }

// NewReleaser returns the controller that takes the tracking finalizer off each pod that no Job will count. Its keys are pods.
func NewReleaser(state *cache.State) reconcile.Controller { return releaser{state} }

func stoppedCounting(job *batchv1.Job) bool {
	return job == nil || job.DeletionTimestamp != nil || hasCondition(&job.Status, batchv1.JobComplete, batchv1.JobFailed)
}

func (r releaser) Watch(enqueue func(cache.Key)) {
	consider := func(pods ...*v1.Pod) {
		for _, pod := range pods {
			if pod != nil && tracked(pod) {
				enqueue(cache.KeyOf(pod))
			}
		}
	}
	r.state.Pods.Subscribe(func(_, now *v1.Pod) { consider(now) })
	r.state.Jobs.Subscribe(func(old, now *batchv1.Job) {
		if stoppedCounting(now) {
			consider(r.state.Pods.OwnedBy(cache.Either(old, now).UID)...)
		}
	})
	r.state.Namespaces.Subscribe(func(_, now *v1.Namespace) {
		if now != nil && now.DeletionTimestamp != nil {
			consider(r.state.Pods.InNamespace(now.Name)...)
		}
	})
}

func (r releaser) Plan(key cache.Key, _ time.Time, _ *reconcile.Failure) reconcile.Plan {
	pod := r.state.Pods.Get(key)
	if pod == nil || !tracked(pod) {
		return reconcile.Plan{}
	}
	jobKey, controlled := workload.ControllerKey(pod, r.state.Jobs.Resource())
	if !controlled {
		return reconcile.Do(setTracking(pod, false))
	}
	// A namespace that goes deletes its Jobs only after its pods. This pod may be in a new one that the state has yet to show.
	if namespace := r.state.Namespaces.Get(cache.Key{Name: key.Namespace}); namespace != nil && namespace.DeletionTimestamp != nil {
		return reconcile.Do(reconcile.Write{Verb: reconcile.Confirm, Object: namespace}).Then(setTracking(pod, false))
	}
	switch job, uid := r.state.Jobs.Get(jobKey), metav1.GetControllerOfNoCopy(pod).UID; {
	case job == nil || job.UID != uid:
		return reconcile.Do(reconcile.Write{Verb: reconcile.ConfirmAbsent, Object: r.state.Jobs.Named(jobKey, uid)}).Then(setTracking(pod, false))
	case managedHere(job) && stoppedCounting(job):
		return reconcile.Do(setTracking(pod, false))
	}
	return reconcile.Plan{}
}
