package deployments

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/controller/reconcile"
	"berth/internal/controller/workload"
)

// Kubernetes' reasons for the Progressing condition.
const (
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonPaused      = "DeploymentPaused"
	reasonExceeded    = "ProgressDeadlineExceeded"
	reasonCreateError = "ReplicaSetCreateError"
)

// report plans the status, and the tidying after a complete rollout.
func (c controller) report(r rollout, failure *reconcile.Failure) (plan reconcile.Plan) {
	updated := &appsv1.Deployment{ObjectMeta: *r.ObjectMeta.DeepCopy(), Spec: r.Spec, Status: r.counts()}
	status := &updated.Status
	// kubectl rollout undo copies a ReplicaSet's annotations to the Deployment.
	delete(updated.Annotations, completedAnnotation)
	delete(updated.Annotations, workload.KeepAnnotation)
	if r.current != nil {
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, RevisionAnnotation, r.current.Annotations[RevisionAnnotation])
	}
	progressing, deadline := r.progress(*status, failure)
	blocked := c.blockedCondition(r)
	for _, condition := range []appsv1.DeploymentCondition{r.availability(*status), progressing, r.replicaFailure(), blocked} {
		status.Conditions = r.with(status.Conditions, condition)
	}
	plan = plan.WakeAt(deadline)
	if r.complete(*status) {
		plan = plan.Then(r.cleanUp()...)
	}
	if equality.Semantic.DeepEqual(updated.Status, r.Status) && equality.Semantic.DeepEqual(updated.Annotations, r.Annotations) {
		return plan
	}
	write := reconcile.Write{Verb: reconcile.UpdateStatus, Object: updated}
	for _, bad := range []appsv1.DeploymentCondition{progressing, blocked} {
		if slices.Contains([]string{reasonExceeded, reasonHostPort, workload.ReasonUnsupported}, bad.Reason) && r.condition(bad.Type).Reason != bad.Reason {
			write.Event = &reconcile.Event{About: r.Deployment, Warning: true, Reason: bad.Reason, Message: bad.Message}
		}
	}
	return plan.Then(write)
}

func (r rollout) counts() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{
		ObservedGeneration: r.Generation,
		Conditions:         slices.Clone(r.Status.Conditions),
		CollisionCount:     r.Status.CollisionCount,
	}
	var desired, terminating int32
	for _, set := range r.sets {
		desired = desired + int32(stateOf(set).size)
		terminating = terminating + int32(stateOf(set).terminating)
		status.Replicas += set.Status.Replicas
		status.ReadyReplicas += set.Status.ReadyReplicas
		status.AvailableReplicas += set.Status.AvailableReplicas
	}
	if r.current != nil {
		status.UpdatedReplicas = r.current.Status.Replicas
	}
	status.UnavailableReplicas = max(desired-status.AvailableReplicas, 0)
	status.TerminatingReplicas = &terminating
	return status
}

func (r rollout) complete(status appsv1.DeploymentStatus) bool {
	desired := *r.Spec.Replicas
	return r.current != nil && status.UpdatedReplicas == desired && status.Replicas == desired && status.AvailableReplicas == desired
}

// condition returns the stored one, or the zero value.
func (r rollout) condition(kind appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	if i := slices.IndexFunc(r.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == kind }); i >= 0 {
		return r.Status.Conditions[i]
	}
	return appsv1.DeploymentCondition{}
}

// with sets a condition, or removes one that has no status. It moves only those times that must.
func (r rollout) with(conditions []appsv1.DeploymentCondition, next appsv1.DeploymentCondition) []appsv1.DeploymentCondition {
	i := slices.IndexFunc(conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == next.Type })
	old := r.condition(next.Type)
	now := r.stamp()
	next.LastTransitionTime = now
	if old.Status == next.Status {
		next.LastTransitionTime = old.LastTransitionTime
	}
	if next.LastUpdateTime.IsZero() {
		next.LastUpdateTime = now
		if old.Status == next.Status && old.Reason == next.Reason && old.Message == next.Message {
			next.LastUpdateTime = old.LastUpdateTime
		}
	}
	switch {
	case next.Status == "" && i < 0:
		return conditions
	case next.Status == "":
		return slices.Delete(conditions, i, i+1)
	case i < 0:
		return append(conditions, next)
	}
	conditions[i] = next
	return conditions
}

// stamp is now as the API will store it.
func (r rollout) stamp() metav1.Time { return metav1.NewTime(r.now.Truncate(time.Second)) }

func (r rollout) availability(status appsv1.DeploymentStatus) appsv1.DeploymentCondition {
	if int(status.AvailableReplicas) < boundsOf(r.Deployment).minAvailable {
		return appsv1.DeploymentCondition{
			Type:    appsv1.DeploymentAvailable,
			Status:  v1.ConditionFalse,
			Reason:  "MinimumReplicasUnavailable",
			Message: "too few pods are available",
		}
	}
	return appsv1.DeploymentCondition{
		Type:    appsv1.DeploymentAvailable,
		Status:  v1.ConditionTrue,
		Reason:  "MinimumReplicasAvailable",
		Message: "enough pods are available",
	}
}

func (r rollout) replicaFailure() appsv1.DeploymentCondition {
	condition := appsv1.DeploymentCondition{Type: appsv1.DeploymentReplicaFailure}
	hold := r.unsupported
	for _, set := range slices.Backward(r.sets) {
		hold = cmp.Or(hold, workload.ReplicaFailureIn(set.Status.Conditions).Hold)
	}
	if hold.Reason != "" {
		condition.Status = v1.ConditionTrue
		condition.Reason = hold.Reason
		condition.Message = hold.Message
	}
	return condition
}

// subject starts each Progressing message, by which a later plan tells whether the condition is about the same rollout.
func (r rollout) subject() string {
	return fmt.Sprintf("revision %s, ReplicaSet %s, ", r.current.Annotations[RevisionAnnotation], strconv.Quote(r.current.Name))
}

func (r rollout) pastDeadline() bool {
	stored := r.condition(appsv1.DeploymentProgressing)
	return r.current != nil && stored.Reason == reasonExceeded && strings.HasPrefix(stored.Message, r.subject())
}

// progress returns the Progressing condition, and when it will run out of time.
func (r rollout) progress(status appsv1.DeploymentStatus, failure *reconcile.Failure) (_ appsv1.DeploymentCondition, deadline time.Time) {
	stored := r.condition(appsv1.DeploymentProgressing)
	before := r.Status
	seconds := *r.Spec.ProgressDeadlineSeconds
	is := func(status v1.ConditionStatus, reason, message string) appsv1.DeploymentCondition {
		return appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: status, Reason: reason, Message: message}
	}
	switch {
	case seconds == math.MaxInt32:
		return is("", "", ""), deadline
	case r.Spec.Paused && r.pastDeadline():
		return stored, deadline
	case r.Spec.Paused:
		return is(v1.ConditionUnknown, reasonPaused, "the rollout is paused"), deadline
	case r.current == nil && failure != nil:
		return is(v1.ConditionFalse, reasonCreateError, "cannot create the new ReplicaSet: "+failure.Err.Error()), deadline
	case r.current == nil:
		return stored, deadline
	}
	sameRollout := strings.HasPrefix(stored.Message, r.subject())
	hold := cmp.Or(r.unsupported, workload.ReplicaFailureIn(r.current.Status.Conditions).Hold)
	unsupported := hold.Reason == workload.ReasonUnsupported
	// Once a rollout is complete, a pod that fails does not make it late.
	if r.complete(status) || !unsupported && sameRollout && stored.Reason == reasonComplete && status.Replicas == status.UpdatedReplicas {
		return is(v1.ConditionTrue, reasonComplete, r.subject()+"has rolled out"), deadline
	}
	advanced := stored.Reason == workload.ReasonUnsupported || status.UpdatedReplicas > before.UpdatedReplicas ||
		status.Replicas-status.UpdatedReplicas < before.Replicas-before.UpdatedReplicas ||
		status.ReadyReplicas > before.ReadyReplicas || status.AvailableReplicas > before.AvailableReplicas
	// Another try with a pod that cannot run is no progress.
	if !sameRollout || stored.Reason == reasonComplete || advanced && !unsupported {
		stored = is(v1.ConditionTrue, reasonUpdated, r.subject()+"is rolling out")
		stored.LastUpdateTime = r.stamp()
	}
	if unsupported && stored.Reason != reasonExceeded {
		stored.Status = v1.ConditionFalse
		stored.Reason = hold.Reason
		stored.Message = r.subject() + "cannot roll out: " + hold.Message
	}
	// The stored time is cut to a second, and the deadline must not come early.
	deadline = stored.LastUpdateTime.Add((time.Duration(seconds) + 1) * time.Second)
	if stored.Reason != reasonExceeded && r.now.Before(deadline) {
		return stored, deadline
	}
	return is(v1.ConditionFalse, reasonExceeded, r.subject()+"has made no progress within its deadline"), time.Time{}
}
