package localplane

import (
	"context"
	"fmt"
	"maps"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"berth/internal/agent/localplane/store"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/cronjobs"
	"berth/internal/controller/workload"
)

func (p *Plane) find(ref podspec.Ref) (*controlPlane, cache.Object, error) {
	if c := p.active.Load(); c != nil {
		if object := c.store.Find(ref); object != nil {
			return c, store.Copy(object), nil
		}
	}
	return nil, nil, fmt.Errorf("there is no %s", ref)
}

// Settle returns once the store is as near to the manifests as it can get now.
func (p *Plane) Settle() {
	if c := p.active.Load(); c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.settle()
	}
}

// Restart replaces a workload's pods by its own strategy, as kubectl rollout restart does. It has a Job run again.
func (p *Plane) Restart(ctx context.Context, ref podspec.Ref) error {
	c, object, err := p.find(ref)
	if err != nil {
		return err
	}
	switch owner := metav1.GetControllerOfNoCopy(object); {
	case owner != nil:
		return fmt.Errorf("%s belongs to %s %s; name that", ref, owner.Kind, owner.Name)
	case ref.Kind == "CronJob":
		return fmt.Errorf("%s has nothing to restart; berth-agent run cronjob/%s runs it now", ref, ref.Name)
	case ref.Kind == "Job":
		return c.runAgain(object)
	case ref.Kind != "Deployment" && ref.Kind != "StatefulSet" && ref.Kind != "DaemonSet":
		return fmt.Errorf("%s cannot be restarted; name a pod, a Deployment, a StatefulSet, a DaemonSet or a Job", ref)
	}
	template, _ := workloadspec.TemplateOf(object)
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, restartedAnnotation, time.Now().Format(time.RFC3339Nano))
	_, err = c.store.Update(ctx, c.store.State.KindOf(object).Resource(), object)
	if apierrors.IsConflict(err) {
		return p.Restart(ctx, ref)
	}
	return err
}

// runAgain deletes a Job, which its manifest then makes anew.
func (c *controlPlane) runAgain(job cache.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if obstacle := c.obstacles[c.store.RefOf(job)]; obstacle.Kind == Kept {
		return fmt.Errorf("no manifest has Job %s, as far as the agent can tell: %s", job.GetName(), obstacle.Message)
	}
	defer c.settle()
	return c.delete(job, metav1.DeletePropagationForeground)
}

// RunCronJob makes a Job of a CronJob now, as kubectl create job --from does. Unlike that, it honours the concurrencyPolicy Forbid.
// The channel gets the Job once it has ended or gone, as its CronJob may keep no history.
func (p *Plane) RunCronJob(ctx context.Context, ref podspec.Ref) (*batchv1.Job, <-chan *batchv1.Job, error) {
	c, object, err := p.find(ref)
	if err != nil {
		return nil, nil, err
	}
	cron, isCronJob := object.(*batchv1.CronJob)
	if !isCronJob {
		return nil, nil, fmt.Errorf("%s is no CronJob; berth-agent restart runs a Job again", ref)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.store.State
	for _, job := range state.Jobs.OwnedBy(cron.UID) {
		if cron.Spec.ConcurrencyPolicy != batchv1.AllowConcurrent && cronjobs.EndOf(job) == nil {
			return nil, nil, fmt.Errorf("its Job %s still runs, and its concurrencyPolicy is %s; wait for that to end", job.Name, cron.Spec.ConcurrencyPolicy)
		}
	}
	template := cron.Spec.JobTemplate
	job := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: cron.Namespace,
		// A CronJob's name leaves a Job's eleven characters.
		Name:            cron.Name + "-now-" + rand.String(5),
		Labels:          maps.Clone(template.Labels),
		Annotations:     maps.Clone(template.Annotations),
		OwnerReferences: []metav1.OwnerReference{workload.Owner{Object: cron, Resource: state.CronJobs.Resource()}.Reference()},
	}}
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, "cronjob.kubernetes.io/instantiate", "manual")
	ended := make(chan *batchv1.Job, 1)
	key := cache.KeyOf(job)
	c.store.Hold(func() { c.awaitedJobs[key] = ended })
	created, err := c.store.Create(ctx, state.Jobs.Resource(), job)
	if err != nil {
		c.store.Hold(func() { delete(c.awaitedJobs, key) })
		return nil, nil, err
	}
	return created.(*batchv1.Job), ended, nil
}

// noteJob is subscribed to the Jobs.
func (c *controlPlane) noteJob(old, now *batchv1.Job) {
	job := cache.Either(old, now)
	if ended, awaited := c.awaitedJobs[cache.KeyOf(job)]; awaited && (now == nil || cronjobs.EndOf(now) != nil) {
		delete(c.awaitedJobs, cache.KeyOf(job))
		ended <- job
	}
}
