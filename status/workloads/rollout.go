package workloads

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"berth/internal/agent/localplane"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/internal/api/workloadspec"
	"berth/internal/controller/cache"
	"berth/internal/controller/deployments"
	"berth/internal/controller/workload"
	"berth/status"
	"berth/status/localsync"
)

// Workload is an object that makes pods.
type Workload struct {
	Item
	Images []string `json:"images"`
	// Desired, Ready and Updated count pods. For a Job they are its completions, the pods that have succeeded, and 0.
	Desired int32 `json:"desired"`
	Ready   int32 `json:"ready"`
	Updated int32 `json:"updated"`
	// Revision is a Deployment's.
	Revision string `json:"revision,omitempty"`
	// Pods are the oldest first.
	Pods []Pod `json:"pods"`
	// Schedule is nil for all but a CronJob.
	Schedule *Schedule `json:"schedule,omitempty"`
}

// Pod is one of a workload's, or behind a Service.
type Pod struct {
	UID  types.UID `json:"uid"`
	Name string    `json:"name"`
	// Old means that it is of an earlier version than the workload's present one.
	Old   bool `json:"old,omitempty"`
	Ready bool `json:"ready"`

	stored *v1.Pod
}

// podsOf takes one or more owners.
func (p pass) podsOf(isOld func(*v1.Pod) bool, owners ...types.UID) []Pod {
	pods := []Pod{}
	for _, owner := range owners {
		for _, stored := range p.state.Pods.OwnedBy(owner) {
			pod := p.pod(stored)
			pod.Old = isOld(stored)
			pods = append(pods, pod)
		}
	}
	slices.SortStableFunc(pods, func(a, b Pod) int { return a.stored.CreationTimestamp.Compare(b.stored.CreationTimestamp.Time) })
	return pods
}

// pod counts as ready only if the node says so too, as the store's word may be from before a restart of the agent.
func (p pass) pod(stored *v1.Pod) Pod {
	described, known := p.described[stored.UID]
	ready := workload.Active(stored) && workload.Ready(stored) && known && described.Ready == described.Containers && described.State != status.ReasonRuntimeUnavailable
	return Pod{UID: stored.UID, Name: localplane.ShownName(stored), Ready: ready, stored: stored}
}

func never(*v1.Pod) bool { return false }

// rollout is what the kinds that keep pods running have in common.
type rollout struct {
	// seen means that the controller has acted on the present spec, and done that it has no more to do.
	seen, done bool
	hold       workload.Hold
	// late means that the progress deadline has passed.
	late bool
}

func (p pass) workload(item Item, object cache.Object) (_ Workload, isWorkload bool) {
	template, _ := workloadspec.TemplateOf(object)
	if template == nil {
		return Workload{}, false
	}
	w := Workload{Item: item}
	for _, container := range template.Spec.Containers {
		w.Images = append(w.Images, container.Image)
	}
	switch object := object.(type) {
	case *appsv1.Deployment:
		p.deployment(&w, object)
	case *appsv1.StatefulSet:
		p.statefulSet(&w, object)
	case *appsv1.DaemonSet:
		s := object.Status
		w.Desired, w.Updated = s.DesiredNumberScheduled, s.UpdatedNumberScheduled
		newest := p.newestRevision(object.UID)
		w.Pods = p.podsOf(func(pod *v1.Pod) bool { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] != newest }, object.UID)
		updated := s.UpdatedNumberScheduled == w.Desired || object.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
		p.judge(&w, rollout{seen: s.ObservedGeneration >= object.Generation, done: updated && s.NumberAvailable == w.Desired, hold: workload.ReplicaFailureIn(s.Conditions).Hold})
		if w.Desired == 0 && w.Phase == Current {
			w.say(Current, timeline.Progressing, "it has no pod, as the node's labels do not match its nodeSelector or nodeAffinity", "set the agent's --node-labels to run it here")
		}
	case *appsv1.ReplicaSet:
		s := object.Status
		w.Desired, w.Updated = *object.Spec.Replicas, s.Replicas
		w.Pods = p.podsOf(never, object.UID)
		p.judge(&w, rollout{seen: s.ObservedGeneration >= object.Generation, done: s.AvailableReplicas == w.Desired, hold: workload.ReplicaFailureIn(s.Conditions).Hold})
	case *batchv1.Job:
		p.job(&w, object)
	case *batchv1.CronJob:
		p.cronJob(&w, object)
	}
	if missing, found := p.missingFor(object, template); found && w.Phase == Current && !w.Stuck && w.Kind != "Job" {
		w.say(InProgress, timeline.Stuck, missing.String()+" is missing, so no container of it can start from now on", "add it to the manifests")
	}
	return w, true
}

// missingFor finds what a template needs and the store lacks, of which pods that run already show nothing.
func (p pass) missingFor(object cache.Object, template *v1.PodTemplateSpec) (_ podspec.Ref, found bool) {
	spec := template.Spec
	// A pull goes ahead without them.
	spec.ImagePullSecrets = nil
	for _, use := range podspec.UsesOf(object.GetNamespace(), &spec) {
		if !ptr.Deref(use.Optional, false) && p.Store.Find(use.Ref) == nil {
			return use.Ref, true
		}
	}
	// A StatefulSet's own claims take the place of such volumes.
	if _, isSet := object.(*appsv1.StatefulSet); isSet {
		return podspec.Ref{}, false
	}
	for _, volume := range spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			if ref := (podspec.Ref{Kind: podspec.KindClaim, Namespace: object.GetNamespace(), Name: claim.ClaimName}); p.Store.Find(ref) == nil {
				return ref, true
			}
		}
	}
	return podspec.Ref{}, false
}

// newestRevision is the hash that a DaemonSet's present pods have.
func (p pass) newestRevision(owner types.UID) (hash string) {
	var newest int64
	for _, revision := range p.state.ControllerRevisions.OwnedBy(owner) {
		if revision.Revision > newest {
			newest, hash = revision.Revision, revision.Labels[appsv1.ControllerRevisionHashLabelKey]
		}
	}
	return hash
}

func (p pass) deployment(w *Workload, d *appsv1.Deployment) {
	s := d.Status
	w.Desired, w.Updated = *d.Spec.Replicas, s.UpdatedReplicas
	w.Revision = d.Annotations[deployments.RevisionAnnotation]
	var sets []types.UID
	var current types.UID
	for _, set := range p.state.ReplicaSets.OwnedBy(d.UID) {
		sets = append(sets, set.UID)
		if set.Annotations[deployments.RevisionAnnotation] == w.Revision {
			current = set.UID
		}
	}
	w.Pods = p.podsOf(func(pod *v1.Pod) bool { return metav1.GetControllerOfNoCopy(pod).UID != current }, sets...)
	r := rollout{
		seen: s.ObservedGeneration >= d.Generation && !deployments.FollowsConfigChange(p.state, d),
		done: s.UpdatedReplicas == w.Desired && s.Replicas == w.Desired && s.AvailableReplicas == w.Desired,
	}
	for _, condition := range s.Conditions {
		r.late = r.late || condition.Reason == "ProgressDeadlineExceeded"
		if condition.Type == appsv1.DeploymentReplicaFailure {
			r.hold = workload.Hold{Reason: condition.Reason, Message: condition.Message}
		}
	}
	p.judge(w, r)
	switch {
	case d.Spec.Paused && r.seen && !r.done:
		w.say(Failed, timeline.Progressing, "its rollout is paused", "remove spec.paused to go on")
	case r.seen && p.RolledBack(d):
		w.say(Failed, timeline.Stuck, "the manifest's version did not come up within its deadline, so an earlier one runs again", "edit the manifest to try another")
	}
}

func (p pass) statefulSet(w *Workload, set *appsv1.StatefulSet) {
	s := set.Status
	w.Desired, w.Updated = *set.Spec.Replicas, s.UpdatedReplicas
	w.Pods = p.podsOf(func(pod *v1.Pod) bool { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] != s.UpdateRevision }, set.UID)
	toUpdate := w.Desired
	if strategy := set.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		toUpdate = 0
	} else if strategy.RollingUpdate != nil {
		toUpdate -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	p.judge(w, rollout{
		seen: s.ObservedGeneration >= set.Generation,
		done: s.UpdatedReplicas >= toUpdate && s.Replicas == w.Desired && s.AvailableReplicas == w.Desired,
		hold: workload.ReplicaFailureIn(s.Conditions).Hold,
	})
}

// judge sums up a workload that has its pods.
func (p pass) judge(w *Workload, r rollout) {
	var oldReady int32
	for _, pod := range w.Pods {
		w.Ready += workload.OneIf(pod.Ready)
		oldReady += workload.OneIf(pod.Ready && pod.Old)
	}
	done := r.done && w.Ready >= w.Desired
	cause := p.causeAmong(w.Pods, done)
	phase, state := InProgress, timeline.Progressing
	if r.hold.Reason != "" {
		cause = podCause{text: r.hold.Message, stuck: true, state: r.hold.Reason}
	}
	if cause.stuck {
		state = timeline.Stuck
	}
	if r.late || podspec.IsRefusal(cause.state) {
		phase, state = Failed, timeline.Stuck
	}
	counts := fmt.Sprintf("%d of %s ready", w.Ready, counted(w.Desired, "pod"))
	switch {
	case !r.seen:
		w.say(InProgress, timeline.Progressing, "its controller is taking up a change", "")
	case done && w.Desired == 0:
		w.say(Current, timeline.Settled, "it asks for no pods", "")
	case done && cause.text == "":
		w.say(Current, timeline.Settled, counts, "")
	case done:
		w.say(Current, state, counts+", but "+cause.text, "")
	case oldReady > 0 && cause.state == "NodePorts":
		w.say(phase, state, "the rollout is blocked, as a new pod needs the host port of an old one, which goes on serving",
			"set spec.strategy.type to Recreate, or publish the port with a Service")
	case oldReady > 0 && state == timeline.Stuck:
		w.say(phase, state, joined("the new version does not come up, and the old one goes on serving with "+counted(oldReady, "pod"), cause.text), "")
	case oldReady > 0:
		w.say(phase, state, joined(fmt.Sprintf("rolling out, with %d of %s ready and %d old", w.Ready-oldReady, counted(w.Desired, "new pod"), oldReady), cause.text), "")
	case w.Ready >= w.Desired:
		w.say(phase, state, joined(counts+", and the change is not complete yet", cause.text), "")
	default:
		w.say(phase, state, joined(counts, cause.text), "")
	}
}

func joined(what, cause string) string {
	if cause == "" {
		return what
	}
	return what + ": " + cause
}

// podCause is what one pod waits for, with its name. It is zero if none waits.
type podCause struct {
	text  string
	stuck bool
	// state is the pod's one word.
	state string
}

// causeAmong prefers a pod of the present version, then one that is stuck, and then one that is to stay. With settled, the others do not count.
func (p pass) causeAmong(pods []Pod, settled bool) (cause podCause) {
	best := 0
	for _, pod := range pods {
		described := p.described[pod.UID]
		text := quote(described.Summary)
		ready := workload.Condition(pod.stored, v1.PodReady)
		switch {
		// A pod that has failed has been replaced.
		case workload.Finished(pod.stored), settled && !workload.Active(pod.stored):
			continue
		case !described.Stuck && (ready.Reason == localsync.ReasonNotListening || ready.Reason == localsync.ReasonStillNotListening):
			text = ready.Message
			described.Stuck = ready.Reason == localsync.ReasonStillNotListening
		case !described.Waits:
			continue
		}
		rank := 1 + 4*workload.OneIf(!pod.Old) + 2*workload.OneIf(described.Stuck) + workload.OneIf(workload.Active(pod.stored))
		if int(rank) > best {
			best = int(rank)
			cause = podCause{text: "pod " + pod.Name + ": " + text, stuck: described.Stuck, state: described.State}
		}
	}
	return cause
}
