package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/agent/desired"
	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
	"berth/lifecycle/internal/containerspec"
	"berth/runtime"
)

// signalAttempts bounds the tries of a stop signal that the runtime rejects or hangs on, so that SIGKILL still follows.
const signalAttempts = 3

// actionFor binds a step to a copy of what it needs from the worker's state.
func (w *worker) actionFor(s step) action {
	pod, observed, run := w.state.wish.pod, w.state.observed, w.state.runOf(s)
	keepVolumes := w.state.keepsVolumes()
	switch s.kind {
	case stepImage:
		return w.findImage(s, podspec.Container(&pod.Spec, s.container))
	case stepTurn:
		return w.awaitTurn
	case stepSandbox:
		return w.createSandbox(pod)
	case stepNetwork:
		return then(func(ctx context.Context) error {
			return w.Network.Attach(ctx, pod, observed.Sandbox.ID, observed.Sandbox.NetNS)
		}, func() { w.portsOpened = true })
	case stepPorts:
		ips := w.state.sandboxIPs()
		return then(func(context.Context) error { return w.Network.RestorePorts(pod, ips) }, func() { w.portsOpened = true })
	case stepCreate:
		return w.create(podspec.Container(&pod.Spec, s.container), s.attempt)
	case stepStart:
		return w.startContainer(run)
	case stepPostStart:
		return w.postStart(run, podspec.Container(&pod.Spec, s.container))
	case stepStartup, stepLiveness, stepReadiness:
		return w.probe(s, run)
	case stepVolumes:
		sources := w.sources()
		return then(func(context.Context) error { return w.folder.Refresh(sources) }, func() { w.projected = projection{sources.Pod, sources.Config} })
	case stepReclaim:
		return then(func(ctx context.Context) error { return w.reclaim(ctx, pod, observed, keepVolumes) },
			func() { w.state.record.Failure.Reclaimed = true })
	case stepDrain:
		return w.drain(run)
	case stepPreStop:
		return w.preStop(run)
	case stepSignal:
		return w.signal(run, w.state.setbacks[s].count+1 >= signalAttempts)
	case stepKill:
		w.log.Warn("killing container, as its grace period is over", "container", s.container)
		return plain(func(ctx context.Context) error { return w.Runtime.Signal(ctx, run.ID, syscall.SIGKILL) })
	case stepDiscard:
		return plain(func(ctx context.Context) error { return w.Runtime.Remove(ctx, run.ID) })
	case stepPrune:
		return plain(func(ctx context.Context) error { return w.Collector.Prune(ctx, observed) })
	case stepRemoveSandbox:
		return w.removeSandbox(observed)
	case stepRemovePod:
		return then(func(ctx context.Context) error { return w.removePod(ctx, pod, observed, keepVolumes) }, func() { w.gone = true })
	}
	panic("lifecycle: no action for step " + s.kind)
}

// plain is an action whose effect the next observation shows.
func plain(call func(context.Context) error) action { return then(call, nil) }

// then is an action that makes a change once its call has succeeded.
func then(call func(context.Context) error, change func()) action {
	return func(ctx context.Context) (func(), error) {
		if err := call(ctx); err != nil {
			return nil, err
		}
		return change, nil
	}
}

func (w *worker) findImage(s step, container *v1.Container) action {
	sources, events := w.sources(), w.eventsOf(container.Name)
	return func(ctx context.Context) (func(), error) {
		ctx, cancel := context.WithTimeout(ctx, imageTimeout)
		defer cancel()
		defer w.pulls.set(container.Name, "")
		var pulled atomic.Bool
		began := time.Now()
		image, err := w.finder.Find(ctx, sources, container, func(phrase string) {
			if w.pulls.set(container.Name, phrase); !pulled.Swap(true) {
				events.normal("Pulling", "getting image "+container.Image)
			}
		})
		if err != nil {
			return nil, err
		}
		detail := "already on the node"
		if pulled.Load() {
			detail = container.Image
			events.normal("Pulled", fmt.Sprintf("got image %s in %s", container.Image, time.Since(began).Round(time.Millisecond)))
		} else {
			events.normal("Pulled", "image "+container.Image+" is already on the node")
		}
		return func() {
			w.chronicle.End(s.span(), time.Now(), timeline.Done, detail)
			if imageOf(w.report.pod, container.Name) == container.Image {
				w.state.images[container.Name] = image
			}
		}, nil
	}
}

func (w *worker) reclaim(ctx context.Context, pod *v1.Pod, observed runtime.Pod, keepVolumes bool) error {
	if keepVolumes {
		if err := w.saveImageVolumes(ctx, pod, observed); err != nil {
			return err
		}
	}
	return w.Collector.Reclaim(ctx, w.uid, observed, keepVolumes)
}

// removeSandbox also frees the volumes of an assigned pod that has finished, as the kubelet does. It never runs again.
func (w *worker) removeSandbox(observed runtime.Pod) action {
	finished := desired.Assigned(w.state.wish.pod) && w.report.plan.ended && !w.state.terminating()
	return plain(func(ctx context.Context) error {
		if finished {
			if err := w.folder.RemoveVolumes(); err != nil {
				w.Log.Warn("some of a finished pod's files stay until it is deleted", "uid", w.uid, "error", err)
			}
		}
		return w.Collector.RemoveSandbox(ctx, w.uid, observed)
	})
}

func (w *worker) removePod(ctx context.Context, pod *v1.Pod, observed runtime.Pod, keepVolumes bool) error {
	if keepVolumes {
		if err := w.reclaim(ctx, pod, observed, keepVolumes); err != nil {
			return err
		}
		return w.stateFile().Remove()
	}
	err := w.Collector.RemovePod(ctx, w.uid, observed)
	if err == nil {
		// A folder that stays is no error to the collector. A second try tells why it does, if it does.
		w.Status.SetLeftover(w.uid, w.folder.Remove())
	}
	return err
}

func (w *worker) createSandbox(pod *v1.Pod) action {
	hostname, tooLong := w.sources().Hostname()
	spec := runtime.SandboxSpec{Labels: w.podLabels(pod), Hostname: hostname, Sysctls: containerspec.Sysctls(pod)}
	earlier := sets.New[string]()
	for _, c := range w.state.observed.Containers {
		earlier.Insert(c.Labels.SandboxID)
	}
	return plain(func(ctx context.Context) error {
		if tooLong != nil {
			return tooLong
		}
		// If a sandbox is lost together with its network record, only its containers lead to its address.
		for id := range earlier {
			if err := w.Network.Detach(ctx, w.uid, id, ""); err != nil {
				return fmt.Errorf("freeing the address of an earlier sandbox: %w", err)
			}
		}
		// Until the pod has a container, only the folder would lead to a sandbox whose own record is lost.
		if err := w.folder.Create(); err != nil {
			return err
		}
		sandbox, err := w.Runtime.CreateSandbox(ctx, spec)
		if err == nil && !sandbox.Ready {
			err = errors.New("the sandbox died as it started")
		}
		if err != nil && ctx.Err() == nil {
			// Left in place, it would be removed and made again without any back-off.
			return errors.Join(err, w.Runtime.RemoveSandbox(ctx, w.uid))
		}
		return err
	})
}

func (w *worker) startContainer(c runtime.Container) action {
	return then(func(ctx context.Context) error { return w.Runtime.Start(ctx, c.ID) },
		func() { w.log.Info("started container", "container", c.Labels.Name, "restarts", c.Labels.Attempt) })
}

// signal notes the time after the call, so that the 2 s minimum is never counted from too early.
func (w *worker) signal(c runtime.Container, lastAttempt bool) action {
	return func(ctx context.Context) (func(), error) {
		ctx, cancel := context.WithTimeout(ctx, signalTimeout)
		defer cancel()
		err := w.Runtime.Signal(ctx, c.ID, c.Labels.Stop.Signal)
		if err != nil && (!lastAttempt || errors.Is(err, runtime.ErrUnavailable)) {
			return nil, err
		}
		signalled := time.Now()
		return func() {
			if w.state.record.Runs[c.ID].Stop.PreStop.Due {
				w.log.Warn("preStop hook was cut off at the deadline", "container", c.Labels.Name)
			}
			w.state.record = w.state.record.withRun(c.ID, func(run *runRecord) { run.Stop.Signalled = signalled })
		}, err
	}
}
