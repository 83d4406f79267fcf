package lifecycle

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/admission"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/steps"
	"berth/runtime"
	"berth/status"
)

// reporter is the part of a worker that tells others: the Manager, the status store, and the pod's Events.
type reporter struct {
	node        *node
	timeline    *explain.Timeline
	tellManager func(workerStatus)

	// plan is the last decision, and missing the result of its preflight check.
	plan    plan.Plan
	missing error
	// These are as they were last reported.
	workerStatus   workerStatus
	podStatus      v1.PodStatus
	networkProblem string
	resize         admission.Failure
	// startMeasured is also set for a pod that started before this run of the agent.
	startMeasured bool
	// adopted is when this run of the agent found the pod's containers, or zero if it has started them.
	adopted time.Time
}

func (r *reporter) noteAdoption(startTime time.Time) {
	r.startMeasured = true
	r.adopted = time.Now()
	r.timeline.Adopt(startTime, r.adopted)
}

// notePlan announces what a decision adds to the last one. pod is the state that it was made from.
func (r *reporter) notePlan(pod *steps.Pod, next plan.Plan) {
	for _, c := range pod.Observed.Containers {
		name, stop := c.Labels.Name, next.Record.Runs[c.ID].Stop
		if stop.Begun() && !pod.Record.Runs[c.ID].Stop.Begun() {
			pod.Events.Log.Info("stopping container", "container", name, "cause", stop.Detail, "deadline", stop.Deadline)
			pod.Events.ForContainer(name).Normal("Killing", fmt.Sprintf("stopping container %s, as %s", name, stop.Detail))
		}
	}
	for name, waiting := range next.Waiting {
		if waiting.Reason == plan.ReasonCrashLoop && r.plan.Waiting[name].Reason != plan.ReasonCrashLoop {
			pod.Events.ForContainer(name).Warning("BackOff", "container "+name+" keeps exiting, so its restart waits")
		}
	}
	if failure := next.Record.Failure; failure.Reason != pod.Record.Failure.Reason {
		pod.Events.Warning(failure.Reason, failure.Message)
	}
	if len(pod.Unsupported) > 0 && !r.plan.Ended && !desired.Ending(pod.Desired.Pod) {
		pod.Events.Warning(pod.UnsupportedReason, explain.UnsupportedMessage(pod.Unsupported))
	}
	if resize := pod.Desired.Resize; resize.Failed() && resize.Cause != r.resize.Cause {
		pod.Events.Warning("Resize"+explain.PendingResizeReason(resize), resize.Message)
	}
	r.resize = pod.Desired.Resize
	r.plan = next
}

// announceNetworkProblem tells of each problem once.
func (r *reporter) announceNetworkProblem(pod *steps.Pod) {
	problem, found := pod.NetworkProblem()
	if pod.Events.Pod == nil || problem.Message == r.networkProblem {
		return
	}
	r.networkProblem = problem.Message
	// Without an attachment, the problem is that of a failed step, which is announced as such.
	if found && pod.Attachment != nil {
		pod.Events.Log.Warn("the pod's network has a problem", "problem", problem.Message, "remedy", problem.Remedy)
		pod.Events.Warning(problem.Reason, problem.Error())
	}
}

func (r *reporter) reportStatus(next workerStatus, missing error) {
	r.missing = missing
	if next != r.workerStatus {
		r.workerStatus = next
		r.tellManager(next)
	}
}

// publish puts the pod in the status store. It completes the input with the plan and the pod's new status.
func (r *reporter) publish(in *explain.Input, terminationMessages map[string]string) {
	if in.Pod == nil {
		return
	}
	in.Plan = r.plan
	in.Missing = r.missing
	in.Pod = withNodeMetadata(*in.Pod, &in.State, in.Created)
	in.Pod.Status = status.Derive(r.facts(in, terminationMessages), r.podStatus, time.Now())
	r.podStatus = in.Pod.Status
	if in.Pod.Status.Phase == v1.PodRunning && !r.startMeasured {
		r.startMeasured = true
		r.node.Metrics.PodStart.Observe(time.Since(in.StartTime).Seconds())
	}
	if !in.Removed {
		r.timeline.Follow(in)
	}
	r.node.Status.SetPod(in.Pod, r.stageOf(in), r.details(in))
}

// withNodeMetadata fills in what an API server would have, for a pod that has none or has lost it.
func withNodeMetadata(pod v1.Pod, state *plan.State, created time.Time) *v1.Pod {
	if pod.CreationTimestamp.IsZero() {
		pod.CreationTimestamp = metav1.NewTime(created)
	}
	configured, known := state.ConfiguredGracePeriod(&pod.Spec)
	if known && pod.Spec.TerminationGracePeriodSeconds == nil {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(configured / time.Second))
	}
	if state.Terminating() && pod.DeletionTimestamp == nil {
		period := plan.GracePeriod(configured, nil, state.Desired.Deletion)
		pod.DeletionGracePeriodSeconds = new(int64(period / time.Second))
		pod.DeletionTimestamp = new(metav1.NewTime(state.Record.Terminating.Add(period)))
	}
	return &pod
}

func (r *reporter) facts(in *explain.Input, terminationMessages map[string]string) status.Facts {
	hostIP := r.node.NodeIP()
	facts := status.Facts{
		Spec:         &in.Pod.Spec,
		Resources:    map[string]podspec.Compute{},
		Resize:       in.ResizeConditions(),
		Observed:     runtime.Pod{Sandbox: in.Observed.Sandbox},
		HostIP:       hostIP,
		PodIPs:       podIPs(in, hostIP),
		Started:      in.StartTime,
		SandboxReady: in.SandboxReady(),
		Waiting:      make(map[string]v1.ContainerStateWaiting, len(in.Plan.Waiting)),
		Unready:      in.Plan.Unready,
		Starting:     in.Plan.Starting,
		Messages:     terminationMessages,
		Gates:        in.Pod.Status.Conditions,
		Initialized:  in.Plan.Initialized,
		Ended:        in.Plan.Ended,
		Failed:       in.Record.Failed(),
	}
	// It has the resources that the pod holds, and the containers of debug sessions.
	if in.Desired.Pod != nil {
		facts.Spec = &in.Desired.Pod.Spec
	}
	for name, waiting := range in.Plan.Waiting {
		facts.Waiting[name] = v1.ContainerStateWaiting{Reason: waiting.Reason, Message: waiting.Message}
	}
	for _, c := range in.Observed.Containers {
		// A runtime that has shown a container has been found, and so has a name.
		facts.RuntimeName = r.node.Runtime.Name()
		c.Exit = in.Record.ExitOf(&c)
		if resources, known := in.Record.ResourcesOf(&c); known {
			facts.Resources[c.ID] = resources
		}
		facts.Observed.Containers = append(facts.Observed.Containers, c)
	}
	facts.Reason, facts.Message = in.StatusReason()
	return facts
}

// podIPs keeps a finished pod's last addresses, as the kubelet does.
func podIPs(in *explain.Input, hostIP string) []string {
	if in.Pod.Spec.HostNetwork {
		return []string{hostIP}
	}
	if ips := in.SandboxIPs(); len(ips) > 0 || len(in.Plan.Waiting) > 0 {
		return ips
	}
	var newest runtime.Container
	for _, c := range in.Observed.Containers {
		if c.StartedAt.After(newest.StartedAt) {
			newest = c
		}
	}
	return newest.Labels.PodIPs
}

// stageOf keeps from the API server a status that rests on too little or is about to pass, or a terminal phase that the pod would outlive.
func (r *reporter) stageOf(in *explain.Input) status.Stage {
	// Only a pod that is made up from labels lacks the defaults.
	fromLabels := in.Pod.Spec.RestartPolicy == ""
	switch {
	case !in.Inspected, fromLabels, r.readinessLost(in), in.Plan.Swapping:
		return status.Tentative
	case desired.Static(in.Pod):
		return status.Observed
	case in.Desired.Pod == nil, in.Terminating() != in.Desired.Goal.Removes():
		return status.Tentative
	case in.Removed:
		return status.Removed
	}
	return status.Observed
}

// readinessLost reports whether a container may have been ready before its record was lost, and is yet to be probed again.
// To call it unready meanwhile would take every such pod out of its Services at once.
func (r *reporter) readinessLost(in *explain.Input) bool {
	return slices.ContainsFunc(in.Observed.Containers, func(c runtime.Container) bool {
		if in.Record.Runs[c.ID].Health != (plan.HealthRecord{}) || !slices.Contains(in.Plan.Steps, plan.StepFor(plan.StepReadiness, &c)) {
			return false
		}
		delay := podspec.Container(&in.Desired.Pod.Spec, c.Labels.Name).ReadinessProbe.InitialDelaySeconds
		return c.StartedAt.Add(podspec.Seconds(int64(delay))).Before(r.adopted)
	})
}

func (r *reporter) details(in *explain.Input) timeline.Details {
	details := timeline.Details{Timeline: r.timeline.Snapshot(), Wait: in.Wait(), KillAt: in.KillAt()}
	for _, c := range in.Observed.Containers {
		if plan.Running(&c) {
			details.Processes = append(details.Processes, timeline.Process{PID: c.PID, ContainerID: c.ID})
		}
	}
	if in.Record.Failure.Reclaimed && !in.KeepsVolumes() {
		return details
	}
	for container := range podspec.Containers(&in.Pod.Spec) {
		if latest := in.Observed.Latest(container.Name); latest != nil {
			for _, path := range latest.Labels.ImageVolumes {
				details.ImageVolumes = append(details.ImageVolumes, timeline.ImageVolume{Container: container.Name, Path: timeline.Line(path)})
			}
		}
	}
	return details
}
