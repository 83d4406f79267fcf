package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/moby/sys/signal"
	v1 "k8s.io/api/core/v1"

	"berth/internal/podenv"
	"berth/internal/podfs"
	"berth/internal/podspec"
	"berth/runtime"
)

// configError means that the container cannot be created as the manifest describes it.
type configError struct{ error }

func (w *worker) podLabels(pod *v1.Pod) runtime.PodLabels {
	return runtime.PodLabels{
		Owner: w.Owner, Source: sourceOf(pod), Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		Started: w.report.started, HostNetwork: pod.Spec.HostNetwork,
	}
}

func (w *worker) create(container *v1.Container, attempt int32) action {
	pod, image := w.state.wish.pod, w.state.images[container.Name]
	spec := runtime.ContainerSpec{
		Sandbox: *w.state.observed.Sandbox, Image: image, WorkingDir: container.WorkingDir,
		LogPath: w.folder.LogPath(container.Name, attempt),
		Labels: runtime.ContainerLabels{
			Pod: w.podLabels(pod), Name: container.Name, Attempt: attempt, Image: container.Image, ImageID: image.ID,
			SandboxID: w.state.observed.Sandbox.ID, PodIPs: w.state.sandboxIPs(),
		},
	}
	if pod.Spec.HostNetwork {
		spec.Labels.PodIPs = []string{w.NodeIP()}
	}
	if ended := w.state.observed.Latest(container.Name); ended != nil {
		spec.Labels.BackOffStep = w.state.backOffStep(ended) + 1
		spec.Labels.Previous = &runtime.Run{ID: ended.ID, StartedAt: ended.StartedAt, Exit: w.state.record.explain(*ended).Exit}
	}
	return func(ctx context.Context) (func(), error) {
		if err := w.configure(&spec, pod, container); err != nil {
			return nil, configError{err}
		}
		_, err := w.Runtime.Create(ctx, spec)
		if err != nil && !errors.Is(err, runtime.ErrNotFound) {
			return nil, err
		}
		// The next run looks for its image anew, and so does this one if the image has just been removed.
		return func() { delete(w.state.images, container.Name) }, err
	}
}

// configure fills in what takes more than a copy from the manifest, and prepares the files that go with it.
func (w *worker) configure(spec *runtime.ContainerSpec, pod *v1.Pod, container *v1.Container) (err error) {
	if spec.Labels.Stop, err = stopRules(pod, container, spec.Image); err != nil {
		return err
	}
	hostname := podspec.Hostname(pod)
	if pod.Spec.HostNetwork {
		if hostname, err = os.Hostname(); err != nil {
			return err
		}
	}
	env := podenv.Resolve(container, hostname)
	spec.Env, spec.Command, spec.Args = env.List(), env.ExpandAll(container.Command), env.ExpandAll(container.Args)
	mounts, err := w.folder.Prepare(podfs.Run{
		Pod: pod, Container: container, Attempt: spec.Labels.Attempt, PodIPs: spec.Labels.PodIPs, ResolvConf: w.ResolvConf,
	})
	for _, mount := range mounts {
		spec.Mounts = append(spec.Mounts, runtime.Mount(mount))
	}
	return err
}

func stopRules(pod *v1.Pod, container *v1.Container, image runtime.Image) (runtime.StopRules, error) {
	rules := runtime.StopRules{GracePeriod: runtime.Seconds(*pod.Spec.TerminationGracePeriodSeconds), Signal: syscall.SIGTERM}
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
