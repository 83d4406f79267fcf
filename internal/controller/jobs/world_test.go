package jobs

import (
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api"
	"berth/internal/api/catalog"
	"berth/internal/controller/cache"
	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// world holds one Job and its pods, and takes writes as the API would.
type world struct {
	*cache.State
	t        *testing.T
	rules    *catalog.Resource
	now      time.Time
	revision int
}

func jobRules() *catalog.Resource {
	all := api.NewCatalog().Snapshot().Resources()
	return all[slices.IndexFunc(all, func(kind *catalog.Resource) bool { return kind.Kind == "Job" })]
}

func newWorld(t *testing.T, rules *catalog.Resource, spec batchv1.JobSpec) *world {
	w := &world{State: cache.NewState(api.NewCatalog().Snapshot()), t: t, rules: rules, now: time.Unix(1e9, 0)}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job", UID: "job"}, Spec: spec}
	job.Spec.Template.Spec.Containers = []v1.Container{{Name: "main", Image: "work"}}
	if job.Spec.Template.Spec.RestartPolicy == "" {
		job.Spec.Template.Spec.RestartPolicy = v1.RestartPolicyNever
	}
	rules.Default(job)
	rules.PrepareCreate(job)
	if len(rules.Validate(job)) > 0 {
		t.Fatal(rules.Validate(job))
	}
	w.commit(job)
	return w
}

func (w *world) job() *batchv1.Job { return w.Jobs.All()[0] }

func (w *world) active() []*v1.Pod {
	return slices.DeleteFunc(w.Pods.All(), func(pod *v1.Pod) bool { return !workload.Active(pod) })
}

func (w *world) commit(object cache.Object) {
	w.revision++
	object.SetResourceVersion(fmt.Sprint(w.revision))
	if pod, isPod := object.(*v1.Pod); isPod && pod.DeletionTimestamp != nil && !workload.Stopping(pod) && len(pod.Finalizers) == 0 {
		w.Pods.Remove(pod)
		return
	}
	w.KindOf(object).Put(object)
}

func (w *world) edit(change func(*batchv1.JobSpec)) {
	job := w.job().DeepCopy()
	change(&job.Spec)
	w.commit(job)
}

func (w *world) delete(pod *v1.Pod) {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp = &metav1.Time{Time: w.now}
	pod.DeletionGracePeriodSeconds = new(int64(30))
	w.commit(pod)
}

func (w *world) exit(pod *v1.Pod, code int32) {
	pod = pod.DeepCopy()
	pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "main", State: v1.ContainerState{
		Terminated: &v1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.NewTime(w.now)},
	}}}
	pod.Status.Phase = v1.PodFailed
	if code == 0 {
		pod.Status.Phase = v1.PodSucceeded
	}
	w.commit(pod)
}

func (w *world) plan() reconcile.Plan {
	names := 0
	return New(w.State, func() string {
		names++
		return fmt.Sprintf("%04d%d", w.revision, names)
	}).Plan(cache.KeyOf(w.job()), w.now, nil)
}

// send reports false for a conflict.
func (w *world) send(write reconcile.Write) bool {
	object := write.Object.DeepCopyObject().(cache.Object)
	switch stored := w.KindOf(object).Lookup(cache.KeyOf(object)); {
	case write.Verb == reconcile.Create:
		object.SetUID(types.UID(object.GetName()))
		object.SetCreationTimestamp(metav1.NewTime(w.now))
	case stored == nil || write.Verb != reconcile.Delete && stored.GetResourceVersion() != object.GetResourceVersion():
		return false
	case write.Verb == reconcile.Delete:
		w.delete(stored.(*v1.Pod))
		return true
	case write.Verb == reconcile.Confirm:
		return true
	case write.Verb == reconcile.UpdateStatus:
		if refusals := w.rules.Status.Validate(object, stored); len(refusals) > 0 {
			w.t.Fatal(refusals)
		}
	}
	w.commit(object)
	return true
}

// settle returns when the Job is due again.
func (w *world) settle() time.Time {
	for range 20 {
		plan := w.plan()
		if len(plan.Stages) == 0 {
			return plan.Wake
		}
		for _, write := range slices.Concat(plan.Stages...) {
			w.send(write)
		}
	}
	w.t.Fatal("the controller does not come to rest")
	return time.Time{}
}

// summary has the last true condition, and the counts.
func (w *world) summary() string {
	status := w.job().Status
	headline := "Running"
	for _, condition := range status.Conditions {
		if condition.Status == v1.ConditionTrue {
			headline = fmt.Sprint(condition.Type, ":", condition.Reason)
		}
	}
	return fmt.Sprintf("%s active=%d succeeded=%d failed=%d", headline, status.Active, status.Succeeded, status.Failed)
}
