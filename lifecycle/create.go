package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/moby/sys/signal"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/desired"
	"berth/internal/agent/podenv"
	"berth/internal/agent/timeline"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// configError means that the container cannot be created as the manifest describes it.
type configError struct{ error }

func (w *worker) podLabels(pod *v1.Pod) runtime.PodLabels {
	labels := runtime.PodLabels{
		Owner: w.Owner, Source: desired.SourceOf(pod), Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		Started: w.state.podStarted, HostNetwork: pod.Spec.HostNetwork, HostIPC: pod.Spec.HostIPC, Claims: claimsOf(pod),
	}
	switch {
	case pod.Spec.HostPID:
		labels.PIDMode = runtime.PIDsOfNode
	case ptr.Deref(pod.Spec.ShareProcessNamespace, false):
		labels.PIDMode = runtime.PIDsOfPod
	}
	return labels
}

// sources are what the wanted pod's variables and projected files can refer to now.
func (w *worker) sources() podenv.Sources {
	sources := podenv.Sources{Pod: w.state.wish.pod, Config: w.state.wish.config, HostIP: w.NodeIP(), PodIPs: w.state.sandboxIPs(), Allocatable: w.Allocatable}
	if w.Cluster != nil {
		sources.Cluster = w.Cluster.Surroundings()
	}
	if sources.Pod.Spec.HostNetwork {
		sources.PodIPs = []string{sources.HostIP}
	}
	return sources
}

// missingConfig says what the pod's containers would wait for, without preparing anything.
func (w *worker) missingConfig() error {
	sources := w.sources()
	for container := range podspec.Containers(&sources.Pod.Spec) {
		if _, err := sources.Resolve(container, ""); err != nil {
			return err
		}
	}
	return volume.CheckProjections(sources)
}

func (w *worker) create(container *v1.Container, attempt int32) action {
	sources, image := w.sources(), w.state.images[container.Name]
	spec := runtime.ContainerSpec{
		Sandbox: *w.state.observed.Sandbox, Image: image, WorkingDir: container.WorkingDir,
		Stdin: container.Stdin, StdinOnce: container.StdinOnce, TTY: container.TTY,
		Log:       runtime.Log{Path: w.folder.LogPath(container.Name, attempt), MaxBytes: w.LogMaxBytes, MaxFiles: w.LogMaxFiles},
		Resources: w.node.Resources(sources.Pod, container),
		Labels: runtime.ContainerLabels{
			Pod: w.podLabels(sources.Pod), Name: container.Name, Init: initPosition(sources.Pod, container) > 0, Attempt: attempt,
			Image: container.Image, ImageID: image.ID, SandboxID: w.state.observed.Sandbox.ID, PodIPs: sources.PodIPs,
		},
	}
	previous := ""
	if ended := w.state.observed.Latest(container.Name); ended != nil {
		spec.Labels.BackOffStep = w.state.backOffStep(ended) + 1
		spec.Labels.Previous = &runtime.Run{ID: ended.ID, StartedAt: ended.StartedAt, Exit: w.state.record.explain(*ended).Exit}
		previous = ended.ID
	}
	return func(ctx context.Context) (func(), error) {
		env, err := w.configure(&spec, sources, container)
		if err != nil {
			return nil, configError{err}
		}
		volumes, err := w.imageVolumes(ctx, container, image, previous)
		if errors.Is(err, runtime.ErrNotFound) {
			// The image has been removed since it was found.
			return func() { delete(w.state.images, container.Name) }, err
		}
		if err != nil {
			return nil, err
		}
		spec.Labels.ImageVolumes = volumes.InPodFolder(container)
		chart, err := w.prepareFiles(&spec, volume.Run{Sources: sources, Container: container, Attempt: attempt, Env: env, ResolvConf: w.ResolvConf, ImageVolumes: volumes})
		if errors.Is(err, runtime.ErrUnavailable) {
			return chart, err
		}
		if err != nil {
			return chart, configError{err}
		}
		if _, err = w.Runtime.Create(ctx, spec); err != nil && !errors.Is(err, runtime.ErrNotFound) {
			return chart, err
		}
		return func() {
			chart()
			// The next run looks for its image anew, and so does this one if the image has just been removed.
			delete(w.state.images, container.Name)
		}, err
	}
}

// prepareFiles makes what a run mounts. It returns the change that puts that in the timeline.
func (w *worker) prepareFiles(spec *runtime.ContainerSpec, run volume.Run) (chart func(), err error) {
	began := time.Now()
	mounts, err := w.folder.Prepare(run)
	ended := time.Now()
	for _, mount := range mounts {
		spec.Mounts = append(spec.Mounts, runtime.Mount(mount))
	}
	return func() {
		key := step{stepVolumes, run.Container.Name, run.Attempt}.span()
		// Where only the container's creation is retried, one line is enough.
		if len(run.Container.VolumeMounts) > 0 && w.chronicle.Last(key).Outcome != timeline.Done {
			w.chronicle.Begin(key, began)
		}
		if err != nil {
			w.chronicle.End(key, ended, timeline.Failed, err.Error())
		} else {
			w.chronicle.End(key, ended, timeline.Done, "")
		}
	}, err
}

// initPosition counts from 1, and is 0 for a regular container.
func initPosition(pod *v1.Pod, container *v1.Container) int {
	return 1 + slices.IndexFunc(pod.Spec.InitContainers, func(c v1.Container) bool { return c.Name == container.Name })
}

// configure fills in what takes more than a copy from the manifest.
func (w *worker) configure(spec *runtime.ContainerSpec, sources podenv.Sources, container *v1.Container) (env *podenv.Env, err error) {
	pod := sources.Pod
	if spec.Labels.Stop, err = stopRules(pod, container, spec.Image); err != nil {
		return nil, err
	}
	if spec.Security, err = w.node.Security(pod, container, spec.Image); err != nil {
		return nil, err
	}
	hostname, err := sources.Hostname()
	if pod.Spec.HostNetwork {
		hostname, err = os.Hostname()
	}
	if err != nil {
		return nil, err
	}
	if env, err = sources.Resolve(container, hostname); err != nil {
		return nil, err
	}
	spec.Env, spec.Command, spec.Args = env.List(), env.ExpandAll(container.Command), env.ExpandAll(container.Args)
	return env, nil
}

func stopRules(pod *v1.Pod, container *v1.Container, image runtime.Image) (runtime.StopRules, error) {
	rules := runtime.StopRules{GracePeriod: podspec.Seconds(*pod.Spec.TerminationGracePeriodSeconds), Signal: syscall.SIGTERM}
	if podspec.IsSidecar(container) {
		rules.Sidecar = initPosition(pod, container)
	}
	name := image.StopSignal
	if hooks := container.Lifecycle; hooks != nil {
		rules.PreStop = resolveHook(container, hooks.PreStop)
		if hooks.StopSignal != nil {
			name = string(*hooks.StopSignal)
		}
	}
	if name == "" {
		return rules, nil
	}
	var err error
	if rules.Signal, err = signal.ParseSignal(name); err != nil {
		return rules, fmt.Errorf("the image's STOPSIGNAL %q is not a signal; set lifecycle.stopSignal", name)
	}
	return rules, nil
}
