package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/runtime"
	"berth/status/workloads"
)

func (s Server) perform(ctx context.Context, request Request, streams session) (result Result, err error) {
	switch {
	case request.MissingVolumes:
		result.MissingVolumes, err = s.MissingVolumes(ctx)
		return result, err
	case request.Refresh:
		return result, s.Refresh(ctx)
	}
	switch err := s.AwaitPods(ctx); {
	case err == nil:
		return s.performOnPods(ctx, request, streams)
	case request.Outstanding:
		// The command wait has a timeout of its own.
		return Result{Outstanding: []workloads.Item{{Phase: workloads.InProgress, Waits: true, Summary: err.Error()}}}, nil
	default:
		return result, err
	}
}

func (s Server) performOnPods(ctx context.Context, request Request, streams session) (result Result, err error) {
	if request.Pods || request.Describe || request.Get != nil || request.Outstanding {
		s.CheckRuntime(ctx)
		result.Warnings = workloads.Warnings(s.Workloads.Sources())
	}
	switch {
	case request.Pods:
		result.Pods = rowsOf(s.Workloads.Report().Pods)
	case request.Get != nil:
		result.Tables, err = s.get(*request.Get, request.Target)
	case request.Outstanding:
		result.Outstanding, err = s.outstanding(ctx, request.Target)
	default:
		return s.performOnTarget(ctx, request, streams)
	}
	return result, err
}

// outstanding is for all of the manifests, unless the target has a name.
func (s Server) outstanding(ctx context.Context, target Target) (items []workloads.Item, err error) {
	if target.Name == "" {
		items = s.Workloads.Outstanding()
	} else {
		items, err = s.outstandingOf(target)
	}
	if err == nil && workloads.AllCurrent(items) {
		err = s.Settle(ctx)
	}
	return items, err
}

func (s Server) outstandingOf(target Target) ([]workloads.Item, error) {
	target, item, err := s.resolve(target, s.Workloads.Report())
	if err != nil {
		return nil, err
	}
	if item != nil {
		return workloads.Noteworthy([]workloads.Item{*item}), nil
	}
	pods := s.Workloads.BarePods(func(pod *v1.Pod) bool {
		return cmp.Or(target.Namespace, pod.Namespace) == pod.Namespace && desired.IsCalled(pod, target.Name)
	})
	if len(pods) == 0 {
		return nil, s.errMissing("workload or bare Pod", target.Name, "berth-agent get")
	}
	return workloads.Noteworthy(pods), nil
}

func (s Server) performOnTarget(ctx context.Context, request Request, streams session) (result Result, err error) {
	// A script has often just saved the CronJob.
	if request.Run {
		if err := s.Refresh(ctx); err != nil {
			return result, err
		}
		for _, warning := range workloads.Warnings(s.Workloads.Sources()) {
			_, _ = fmt.Fprintln(streams.stderr, warning)
		}
	}
	report := s.Workloads.Report()
	target, item, err := s.resolve(request.Target, report)
	var pod *v1.Pod
	switch {
	case err != nil:
		return result, err
	case request.Describe && item != nil:
		return Result{Object: describeObject(report, *item)}, nil
	case request.Describe:
		result.Description, err = s.describePod(target)
		return result, err
	case request.Run && item == nil:
		return result, s.errMissing("CronJob", request.Target.Name, "berth-agent get cronjobs")
	case request.Run:
		result.ExitCode, err = s.runCronJob(ctx, item.Ref(), streams)
		return result, err
	case request.Restart && item != nil:
		return Result{Restarted: item.Ref().String()}, s.Workloads.Plane.Restart(ctx, item.Ref())
	case item == nil:
		pod, err = s.findPod(target)
	default:
		var among int
		pod, among, err = s.choosePod(report, *item, request.Exec != nil || request.Debug != nil)
		if among > 1 {
			_, _ = fmt.Fprintf(streams.stderr, "using pod %s, one of %d\n", pod.Name, among)
		}
	}
	switch {
	case err != nil:
		return result, err
	case request.Restart:
		return result, s.restartPod(pod)
	case request.Debug != nil:
		result.ExitCode, err = s.debug(ctx, pod, request, streams)
		return result, err
	}
	result.ExitCode, err = s.performOnContainer(ctx, pod, request, streams)
	return result, err
}

func (s Server) restartPod(pod *v1.Pod) error {
	switch finished := desired.Terminal(pod.Status.Phase); {
	case finished && desired.Assigned(pod):
		return fmt.Errorf("pod %s has finished, and a pod of the API server never runs again; create a new one", pod.Name)
	case finished && desired.Local(pod):
		return fmt.Errorf("pod %s has finished, and a workload's pod never runs again; restart the workload, as in job/NAME", pod.Name)
	case pod.DeletionTimestamp != nil || pod.Spec.RestartPolicy == "" || !s.Restart(pod.UID):
		return fmt.Errorf("pod %s cannot be restarted, as no source lists it", pod.Name)
	}
	return nil
}

func (s Server) performOnContainer(ctx context.Context, pod *v1.Pod, request Request, streams session) (exitCode int32, err error) {
	name, err := findContainer(pod, request.Target.Container)
	if err != nil {
		return 0, err
	}
	if request.Logs != nil {
		id, err := s.Run(ctx, pod, name, request.Logs.Previous)
		if err != nil {
			return 0, err
		}
		return 0, s.Runtime.Logs(ctx, id, request.Logs.LogRequest, streams.stdout)
	}
	if request.Exec == nil {
		return 0, errors.New("the running agent does not know this command; restart it after an upgrade")
	}
	id, err := s.Running(ctx, pod, name)
	if err != nil {
		return 0, err
	}
	return s.exec(ctx, id, *request.Exec, streams)
}

func (s Server) exec(ctx context.Context, id string, request ExecRequest, streams session) (exitCode int32, err error) {
	exec := runtime.ExecRequest{
		Command: request.Command,
		Stdout:  streams.stdout,
		Stderr:  streams.stderr,
		TTY:     request.TTY,
		Resize:  streams.resize,
	}
	if request.Stdin {
		exec.Stdin = streams.stdin
	}
	return s.Runtime.Exec(ctx, id, exec)
}
