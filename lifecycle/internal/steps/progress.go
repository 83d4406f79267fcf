package steps

import (
	"maps"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/probe"
	"berth/runtime"
)

// progress is what a pod's finished steps have achieved and the runtime does not show. A restart of the agent loses it.
type progress struct {
	// images are for each container's next run.
	images map[string]runtime.Image
	// tallies carry a probe's history from one of its actions to the next.
	tallies map[plan.Step]probe.Tally
	// releaseStartSlot is nil until the pod has had its slot.
	releaseStartSlot func()
	portsOpened      bool
	// mounted holds from a look at the volumes that outlive the pod until the next container's creation.
	mounted bool
	// mountedImages are the paths of the image volumes at that look. It is replaced and never changed.
	mountedImages map[string]string
	// projected is what the projected volumes were last brought up to.
	projected projection
	// resolver is the revision of the node's resolver file that the pod's has followed.
	resolver uint64
	removed  bool
}

type projection struct {
	pod, config desired.Revision
	// resizePending means that the pod's resources are not yet those of that revision.
	resizePending bool
}

func projectionOf(want plan.Desired, revision desired.Revision) projection {
	return projection{pod: revision, config: want.Config.Revision(), resizePending: want.Resize.Failed()}
}

// live is what actions under way share with the worker.
type live struct {
	// pulls has the progress of each container's pull, and probeFailures the last result of each probe that fails.
	pulls         notes[string, string]
	probeFailures notes[plan.Step, probe.Failure]
	// config is the newest, for probes, which outlast the one that they began with.
	config atomic.Pointer[desired.Config]
}

// Progress is for the next decision about a pod of this desired state. Its maps are the Runner's own.
func (r *Runner) Progress(want plan.Desired, revision desired.Revision) plan.Progress {
	result := plan.Progress{
		Images:         r.progress.images,
		Pulls:          r.live.pulls.read(),
		Retries:        r.retries.byStep,
		NeedsStartSlot: r.progress.releaseStartSlot == nil,
	}
	pod := want.Pod
	if pod == nil {
		return result
	}
	result.PortsUnchecked = !r.progress.portsOpened && !pod.Spec.HostNetwork && len(podspec.HostPorts(&pod.Spec)) > 0
	result.NeedsMount = !r.progress.mounted && len(volume.PersistentVolumes(pod))+len(volume.MountedImages(pod)) > 0
	result.ResolverStale = r.progress.resolver != r.node.Resolver.Revision()
	// The objects of a finished pod are no longer fetched.
	complete := want.Config.State() != desired.ConfigPending && !desired.Terminal(pod.Status.Phase)
	if complete && r.progress.projected != projectionOf(want, revision) {
		result.VolumesStale = volume.HasProjections(pod)
	}
	return result
}

// Removed reports whether nothing of the pod is left on the node.
func (r *Runner) Removed() bool { return r.progress.removed }

// SetConfig tells the probes under way which Secrets to keep out of their output.
func (r *Runner) SetConfig(config *desired.Config) { r.live.config.Store(config) }

// ProbeFailures returns the last result of each probe that fails. It forgets those of runs that are gone.
func (r *Runner) ProbeFailures(state *plan.State) map[plan.Step]probe.Failure {
	failures := r.live.probeFailures.read()
	for step := range failures {
		if _, exists := state.RunOf(step); !exists {
			r.live.probeFailures.remove(step)
		}
	}
	return failures
}

// ForgetChangedImages drops the result, the pull and the back-off of each image that the next version of a pod replaces.
func (r *Runner) ForgetChangedImages(previous, next *v1.Pod) {
	changed := func(container string) bool { return plan.ImageOf(previous, container) != plan.ImageOf(next, container) }
	maps.DeleteFunc(r.progress.images, func(container string, _ runtime.Image) bool { return changed(container) })
	for container := range podspec.AllContainers(&next.Spec) {
		if changed(container.Name) {
			r.ResetBackOff()
		}
	}
	for step, cancel := range r.running {
		if step.Kind == plan.StepImage && changed(step.Container) {
			cancel()
		}
	}
}
