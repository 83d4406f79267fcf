package lifecycle

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/checkpoint"
	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

// specTracker is the part of a worker that knows what the pod is meant to be.
type specTracker struct {
	node       *node
	checkpoint *checkpoint.Store
	// update is the Manager's last.
	update podUpdate
	// events has the pod that is reported: the last desired version, or one made up from labels, or nil.
	events events.Recorder
	// reviewed is the revision of that pod, which refusals and ignoredFields are about. It is zero for one from labels.
	reviewed                desired.Revision
	refusals, ignoredFields []string
	refusalReason           string
	// allocated is the last version whose resources the node has given the pod, or nil.
	allocated *v1.Pod
	// seen is when this run of the agent first had the pod.
	seen time.Time
	// startTime is when the node took the pod on. It moves with the clock while the pod is queued.
	startTime time.Time
	queued    bool
}

func newSpecTracker(node *node, uid types.UID, store *checkpoint.Store, now time.Time) *specTracker {
	return &specTracker{node: node, checkpoint: store, events: events.Recorder{Log: node.Log.With("uid", uid), Store: node.Status}, seen: now, startTime: now}
}

// accept reports whether the update brings another version of the pod.
func (s *specTracker) accept(next podUpdate) (podChanged bool) {
	if next.Goal == plan.GoalRunUntilReplaced {
		s.keepSpec(&next.desiredPod)
	}
	s.update = next
	if !next.Resize.Failed() {
		s.allocated = next.Pod
	}
	if next.Pod == nil || next.revision == s.reviewed {
		return false
	}
	s.setReportedPod(next.Pod)
	review := podspec.Review
	switch desired.SourceOf(next.Pod) {
	case desired.SourceAPI:
		review = podspec.ReviewAssigned
	case desired.SourceLocal:
		review = podspec.ReviewLocal
	}
	findings := review(next.Pod)
	s.reviewed = next.revision
	abilities := s.node.steps.Abilities
	// While the runtime is not known, what it cannot do shows only when a container is made.
	abilities.Docker = next.runtimeErr == nil && s.node.Runtime.Name() == runtime.Docker
	s.refusals = slices.Concat(findings.Refusals, abilities.Refusals(next.Pod))
	s.refusalReason = abilities.RefusalReason(next.Pod)
	s.ignoredFields = findings.Warnings
	return true
}

// keepSpec stores the spec of a pod that waits to be replaced. After a restart of the agent, it fills in the stored one.
func (s *specTracker) keepSpec(next *desiredPod) {
	var err error
	switch {
	case s.update.Goal == plan.GoalRunUntilReplaced:
		next.Pod = s.update.Pod
		next.revision = s.update.revision
	case next.Pod != nil:
		err = s.checkpoint.SaveKeptSpec(next.Pod)
	default:
		var kept *v1.Pod
		kept, err = s.checkpoint.LoadKeptSpec()
		if kept != nil {
			next.setPod(desired.NewPod(kept))
		}
	}
	if err != nil {
		s.events.Log.Warn("cannot keep the spec of a pod that waits for its edited version", "error", err)
	}
}

func (s *specTracker) setReportedPod(pod *v1.Pod) {
	s.events.Pod = pod
	s.events.Log = s.node.Log.With("pod", desired.FullName(pod), "uid", pod.UID)
}

// allocatedPod is the desired pod, with the resources that it holds while a resize waits.
// After a restart of the agent, those are the ones that its containers have.
func (s *specTracker) allocatedPod(observed runtime.Pod) *v1.Pod {
	if !s.update.Resize.Failed() {
		return s.update.Pod
	}
	pod := s.update.Pod.DeepCopy()
	for container := range podspec.Containers(&pod.Spec) {
		if s.allocated != nil {
			container.Resources = podspec.Container(&s.allocated.Spec, container.Name).Resources
		} else if latest := observed.Latest(container.Name); latest != nil {
			if resources, known := s.checkpoint.Record.ResourcesOf(latest); known {
				container.Resources = resources.In(container.Resources)
			}
		}
	}
	return pod
}

// unsupported applies only before the first start: an upgrade of the agent must not abandon a running pod.
func (s *specTracker) unsupported(observed runtime.Pod) []string {
	if len(observed.Containers) > 0 || s.update.Pod == nil {
		return nil
	}
	return s.refusals
}

// updateStartTime keeps the time that a pod spends queued from counting as active.
func (s *specTracker) updateStartTime(state *plan.State) time.Time {
	if s.queued && len(state.Observed.Containers) == 0 {
		s.startTime = state.Now
	}
	s.queued = state.Queued()
	return s.startTime
}

// created is where the age of a pod without a creationTimestamp begins. Unlike startTime, it stands still while the pod is queued.
func (s *specTracker) created() time.Time { return plan.Earliest(s.seen, s.startTime) }

// adopt takes from the labels what an earlier run of the agent knew. It reports whether such a run started the pod.
func (s *specTracker) adopt(observed runtime.Pod) (adopted bool) {
	var labels runtime.PodLabels
	switch {
	case len(observed.Containers) > 0:
		labels = observed.Containers[0].Labels.Pod
	case observed.Sandbox != nil && observed.Sandbox.Labels.UID != "":
		labels = observed.Sandbox.Labels
	default:
		return false
	}
	if s.events.Pod == nil {
		s.setReportedPod(podFromLabels(labels, observed))
	}
	if labels.Started.IsZero() || labels.Started.Equal(s.startTime) {
		return false
	}
	s.startTime = labels.Started
	return true
}

// podFromLabels makes up a pod to report for containers that no source lists. No decision reads it.
func podFromLabels(labels runtime.PodLabels, observed runtime.Pod) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   labels.Namespace,
			Name:        labels.Name,
			UID:         labels.UID,
			Annotations: map[string]string{desired.SourceAnnotation: labels.Source},
		},
		Spec: v1.PodSpec{NodeName: labels.Owner.Node, HostNetwork: labels.HostNetwork},
	}
	for _, c := range observed.Containers {
		if observed.Latest(c.Labels.Name).ID != c.ID || c.Labels.Ephemeral != runtime.NotEphemeral {
			continue
		}
		container := v1.Container{Name: c.Labels.Name, Image: c.Labels.Image}
		if c.Labels.Stop.Sidecar > 0 {
			container.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}
		if c.Labels.Init {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, container)
		}
	}
	byName := func(a, b v1.Container) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortFunc(pod.Spec.InitContainers, byName)
	slices.SortFunc(pod.Spec.Containers, byName)
	return pod
}
