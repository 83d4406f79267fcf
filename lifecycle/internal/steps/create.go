package steps

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/podenv"
	"berth/internal/agent/timeline"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/containerspec"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
	"berth/status"
)

// configError means that the container cannot be created as the manifest describes it.
type configError struct{ error }

func createFailureReason(err error, _ int) string {
	if _, misconfigured := errors.AsType[configError](err); misconfigured {
		return plan.ReasonConfigError
	}
	return plan.ReasonCreateError
}

// Preflight says what would keep a pod from starting once its predecessor has stopped. It prepares nothing.
func (n *Node) Preflight(pod *Pod) error {
	sources := n.sources(pod)
	spec := &sources.Pod.Spec
	for container := range podspec.Containers(spec) {
		if _, err := sources.Resolve(container, ""); err != nil {
			return err
		}
	}
	if err := volume.CheckProjections(sources); err != nil {
		return err
	}
	for _, name := range podspec.ClaimNames(sources.Pod) {
		if sources.Config.Claim(name) == nil {
			return sources.Config.MissingClaim(sources.Pod.Namespace, name)
		}
	}
	if spec.HostNetwork || pod.Desired.Predecessor.HostNetwork {
		return nil
	}
	return n.Network.CheckPorts(podspec.HostPorts(spec))
}

func stepsBeforeCreate(create plan.Step) []plan.Step {
	return []plan.Step{{Kind: plan.StepImage, Container: create.Container, Attempt: create.Attempt}, {Kind: plan.StepMount}}
}

func createContainer(j *job) action {
	container, sources := j.container(), j.sources(j.pod)
	spec := j.baseSpec(container, sources)
	mountedImages := j.progress.mountedImages
	previousID := ""
	if spec.Labels.Previous != nil {
		previousID = spec.Labels.Previous.ID
	}
	forgetImage := func(done *completion) { delete(done.progress.images, container.Name) }
	return func(ctx context.Context) (commit, error) {
		env, err := j.configure(&spec, sources, container)
		if err != nil {
			return nil, configError{err}
		}
		volumes, err := j.imageVolumes(ctx, container, spec.Image, previousID)
		if errors.Is(err, runtime.ErrNotFound) {
			// The image has been removed since it was found.
			return forgetImage, err
		}
		if err != nil {
			return nil, err
		}
		spec.Labels.ImageVolumes = volumes.InPodFolder(container)
		run := volume.Run{Sources: sources, Container: container, Attempt: j.step.Attempt, Env: env, Resolver: j.Resolver, ImageVolumes: volumes, MountedImages: mountedImages}
		addSpan, err := j.prepareMounts(&spec, run)
		if errors.Is(err, runtime.ErrUnavailable) {
			return addSpan, err
		}
		if err != nil {
			return addSpan, configError{err}
		}
		_, err = j.Runtime.Create(ctx, spec)
		if err != nil && !errors.Is(err, runtime.ErrNotFound) {
			return addSpan, err
		}
		return func(done *completion) {
			addSpan(done)
			// The next run looks for its image anew, and so does this one if the image has just been removed.
			forgetImage(done)
		}, err
	}
}

// baseSpec is the part of a container's spec that is copied from the pod's state.
func (j *job) baseSpec(container *v1.Container, sources podenv.Sources) runtime.ContainerSpec {
	pod := sources.Pod
	image := j.pod.Images[container.Name]
	sandbox := *j.pod.Observed.Sandbox
	log := j.folder.Log(status.NameOf(pod), container.Name, j.step.Attempt)
	spec := runtime.ContainerSpec{
		Sandbox:    sandbox,
		Cgroup:     j.Abilities.Cgroup(pod),
		Image:      image,
		WorkingDir: container.WorkingDir,
		Stdin:      container.Stdin,
		StdinOnce:  container.StdinOnce,
		TTY:        container.TTY,
		Log:        runtime.Log{Path: log.Path(), WorkPath: log.WorkPath(), MaxBytes: j.LogMaxBytes, MaxFiles: j.LogMaxFiles},
		Resources:  j.Abilities.Resources(pod, container),
		Labels: runtime.ContainerLabels{
			Pod:       j.Abilities.PodLabels(pod, j.Owner, j.pod.StartTime),
			Name:      container.Name,
			Init:      containerspec.InitPosition(pod, container) > 0,
			Attempt:   j.step.Attempt,
			Image:     container.Image,
			ImageID:   image.ID,
			SandboxID: sandbox.ID,
			PodIPs:    sources.PodIPs,
			Resources: new(podspec.ComputeOf(container.Resources)),
		},
	}
	// What the sandbox was made with holds for as long as it lasts.
	spec.Labels.Pod.SELinuxLevel = sandbox.Labels.SELinuxLevel
	spec.Labels.Pod.RuntimeHandler = sandbox.Labels.RuntimeHandler
	spec.Labels.Pod.Devices = sandbox.Labels.Devices
	if ephemeral := podspec.Ephemeral(&pod.Spec, container.Name); ephemeral != nil {
		spec.Target = j.pod.Observed.Latest(ephemeral.TargetContainerName)
		spec.Labels.Ephemeral = runtime.EphemeralInSpec
		if j.pod.DebugContainers.Has(container.Name) {
			spec.Labels.Ephemeral = runtime.EphemeralForSession
		}
	}
	if previous := j.pod.Observed.Latest(container.Name); previous != nil {
		spec.Labels.BackOffStep = j.pod.BackOffStep(previous) + 1
		spec.Labels.Crashes = j.pod.CrashesAfter(previous)
		spec.Labels.Previous = &runtime.Run{ID: previous.ID, StartedAt: previous.StartedAt, Exit: j.pod.Record.ExitOf(previous)}
	}
	return spec
}

// configure fills in the part of a container's spec that can fail. Its errors are written for the pod's status.
func (j *job) configure(spec *runtime.ContainerSpec, sources podenv.Sources, container *v1.Container) (*podenv.Env, error) {
	if ephemeral := podspec.Ephemeral(&sources.Pod.Spec, container.Name); ephemeral != nil {
		if refusals := podspec.ReviewEphemeral(ephemeral).Refusals; len(refusals) > 0 {
			return nil, errors.New(explain.UnsupportedMessage(refusals))
		}
	}
	stopRules, err := containerspec.StopRules(sources.Pod, container, spec.Image)
	if err != nil {
		return nil, err
	}
	// The machine may have booted without a controller since the pod's first start.
	if err := j.Abilities.CheckLimits(sources.Pod, container); err != nil {
		return nil, err
	}
	security, err := j.Abilities.Security(sources.Pod, container, spec.Image)
	if err != nil {
		return nil, err
	}
	devices, err := j.Abilities.CDI(containerspec.DevicesOf(sources.Pod, container, spec.Labels.Pod.Devices))
	if err != nil {
		return nil, err
	}
	hostname, err := hostnameOf(sources)
	if err != nil {
		return nil, err
	}
	env, err := sources.Resolve(container, hostname)
	if err != nil {
		return nil, err
	}
	// It only holds a place for the session's command, which has ended by the time that it is stopped.
	if spec.Labels.Ephemeral == runtime.EphemeralForSession {
		stopRules.Signal = syscall.SIGKILL
	}
	spec.Labels.Stop = stopRules
	spec.Security = security
	spec.CDI = devices
	spec.Env = env.List()
	spec.Command = env.ExpandAll(container.Command)
	spec.Args = env.ExpandAll(container.Args)
	return env, nil
}

func hostnameOf(sources podenv.Sources) (string, error) {
	if !sources.Pod.Spec.HostNetwork {
		return sources.Hostname()
	}
	hostname, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("reading the node's host name: %w", err)
	}
	return hostname, nil
}

// prepareMounts makes what a run mounts. It returns the commit that puts that in the timeline.
func (j *job) prepareMounts(spec *runtime.ContainerSpec, run volume.Run) (commit, error) {
	began, resolver := time.Now(), j.Resolver.Revision()
	mounts, err := j.folder.Prepare(run)
	ended := time.Now()
	for _, mount := range mounts {
		spec.Mounts = append(spec.Mounts, runtime.Mount{Source: mount.Source, Target: mount.Target, ReadOnly: mount.ReadOnly, Propagation: mount.Propagation})
		if mount.Device {
			spec.Devices = append(spec.Devices, runtime.Device{Source: mount.Source, Access: runtime.DeviceAccess(mount.ReadOnly)})
		}
	}
	end := explain.SpanEnd{Outcome: timeline.Done}
	if err != nil {
		end = explain.SpanEnd{Outcome: timeline.Failed, Detail: err.Error()}
	}
	return func(done *completion) {
		if err == nil {
			done.progress.resolver = resolver
		}
		if err == nil || errors.Is(err, volume.ErrNotMounted) {
			done.progress.mounted = false
		}
		step := plan.Step{Kind: plan.StepVolumes, Container: run.Container.Name, Attempt: run.Attempt}
		// Where only the container's creation is retried, one line is enough.
		if len(run.Container.VolumeMounts) > 0 && done.timeline.Last(step).Outcome != timeline.Done {
			done.timeline.Begin(step, began)
		}
		done.timeline.End(step, ended, end)
	}, err
}

func startContainer(j *job) action {
	run := j.run()
	log := j.folder.Log(types.NamespacedName{Namespace: run.Labels.Pod.Namespace, Name: run.Labels.Pod.Name}, run.Labels.Name, run.Labels.Attempt)
	return callThen(
		func(ctx context.Context) error {
			if err := log.Link(run.ID); err != nil {
				j.pod.Events.Log.Warn("log shippers may miss a container", "container", run.Labels.Name, "error", err)
			}
			return j.Runtime.Start(ctx, run.ID)
		},
		func(done *completion) {
			done.pod.Events.Log.Info("started container", "container", run.Labels.Name, "restarts", run.Labels.Attempt)
		},
	)
}

func refreshVolumes(j *job) action {
	sources := j.sources(j.pod)
	projected := projectionOf(j.pod.Desired, j.pod.Revision)
	return callThen(
		func(context.Context) error { return j.folder.Refresh(sources) },
		func(done *completion) { done.progress.projected = projected },
	)
}

func refreshResolver(j *job) action {
	revision := j.Resolver.Revision()
	sources := j.sources(j.pod)
	return callThen(
		func(context.Context) error {
			return j.folder.RefreshResolvConf(sources.Pod, j.Resolver, sources.Cluster)
		},
		func(done *completion) { done.progress.resolver = revision },
	)
}
