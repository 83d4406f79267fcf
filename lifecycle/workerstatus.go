package lifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/steps"
)

// workerReport is a worker's status, or its exit.
type workerReport struct {
	uid    types.UID
	status workerStatus
	exited bool
}

// workerStatus is what a worker tells the Manager about its pod.
type workerStatus struct {
	// observed means that the pod has been looked at.
	observed bool
	// idle means that nothing of the pod has started, or all has finished.
	idle bool
	// staying means that the pod has been looked at and is not on its way out.
	staying bool
	// finished means that the pod will not run again, so its reservation is free.
	finished bool
	// prepared means that an edited pod has its images and configuration, and could start at once.
	prepared bool
	// releasesDisk means that the pod's files are about to go, and releasesMemory that it is stopping to give back its memory.
	releasesDisk, releasesMemory bool
	// resizePending means that the pod runs with these requests, and not with its spec's.
	resizePending bool
	requests      podspec.Compute
	// shutDown means that a shutdown need not wait for the pod: its exits are stored and its network is undone.
	shutDown bool
	// shutdownDeadline is when its last container is killed in a shutdown.
	shutdownDeadline time.Time
}

// removedStatus is that of a pod of which nothing is left on the node.
func removedStatus() workerStatus {
	return workerStatus{observed: true, idle: true, finished: true, shutDown: true}
}

// statusOf is pure. A busy worker has steps under way, or an observation to make. missing is the result of the preflight check.
func statusOf(pod *steps.Pod, busy bool, missing error) workerStatus {
	stopped := !pod.Observed.AnyRunning() && !pod.HasSandboxOrAddress()
	finished := pod.Ended && stopped
	// The containers of a deleted pod stay until the API server has their exit codes.
	removing := pod.Terminating() && (!finished || !pod.ExitsUnreported())
	status := workerStatus{
		observed:       true,
		idle:           finished || len(pod.Observed.Containers) == 0,
		staying:        !pod.Ended,
		finished:       finished,
		releasesDisk:   (pod.Record.Reclaiming() || removing) && !pod.KeepsVolumes(),
		releasesMemory: pod.Record.Reclaiming() && pod.Record.Failure.ForMemory,
	}
	if pod.Desired.Resize.Failed() {
		status.resizePending = true
		status.requests = podspec.ComputeOf(v1.ResourceRequirements{Requests: podspec.Requests(&pod.Desired.Pod.Spec)})
	}
	if needsPreflight(pod) {
		spec := &pod.Desired.Pod.Spec
		hasImages := len(pod.Images) == len(spec.InitContainers)+len(spec.Containers)
		status.prepared = !status.idle || (missing == nil && hasImages)
	}
	if pod.ShuttingDown {
		status.shutDown = stopped && !busy && !pod.HasGarbage
		status.shutdownDeadline = lastKillTime(&pod.State)
	}
	return status
}

// needsPreflight holds for an edited static pod, whose predecessor runs on until it could start.
func needsPreflight(pod *steps.Pod) bool {
	return pod.Desired.Goal == plan.GoalRun && pod.Desired.Predecessor.Exists() && desired.Static(pod.Desired.Pod) && !pod.Ended
}

// lastKillTime also counts the containers that have exited, so that the clean-up after them has its time.
func lastKillTime(state *plan.State) (last time.Time) {
	for _, c := range state.Observed.Containers {
		if stop := state.Record.Runs[c.ID].Stop; stop.Begun() && stop.KillTime().After(last) {
			last = stop.KillTime()
		}
	}
	return last
}
