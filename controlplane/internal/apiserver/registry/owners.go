package registry

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth/internal/controller/cache"
	"berth/internal/controller/workload"
)

// mayBeAtMostOne reports whether a pod must have stopped before it is replaced, or its owners cannot be read.
func (r *Registry) mayBeAtMostOne(ctx context.Context, pod *v1.Pod) bool {
	owners := &storedOwners{ctx: ctx, registry: r}
	replacement := workload.ReplacementPolicyOf(owners, pod)
	return replacement.AtMostOne || owners.failure != nil
}

// storedOwners implements workload.Owners for one request.
type storedOwners struct {
	ctx      context.Context
	registry *Registry
	failure  error
}

func (s *storedOwners) note(err error) {
	if !apierrors.IsNotFound(err) {
		s.failure = errors.Join(s.failure, err)
	}
}

func (s *storedOwners) Job(key cache.Key) *batchv1.Job {
	job, err := get[*batchv1.Job](s.ctx, s.registry.builtin(batchv1.Resource("jobs")), key.Namespace, key.Name)
	s.note(err)
	return job
}

func (s *storedOwners) ReplicaSet(key cache.Key) *appsv1.ReplicaSet {
	set, err := get[*appsv1.ReplicaSet](s.ctx, s.registry.builtin(appsv1.Resource("replicasets")), key.Namespace, key.Name)
	s.note(err)
	return set
}

func (s *storedOwners) DeploymentsIn(namespace string) []*appsv1.Deployment {
	deployments, err := listIn[*appsv1.Deployment](s.ctx, s.registry.builtin(appsv1.Resource("deployments")), namespace)
	s.note(err)
	return deployments
}
