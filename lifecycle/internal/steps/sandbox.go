package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth/lifecycle/internal/containerspec"
	"berth/runtime"
)

func createSandbox(j *job) action {
	pod := j.pod.Desired.Pod
	hostname, hostnameErr := j.sources(j.pod).Hostname()
	spec := runtime.SandboxSpec{
		Labels:   j.Abilities.PodLabels(pod, j.Owner, j.pod.StartTime),
		Hostname: hostname,
		Sysctls:  containerspec.Sysctls(pod),
		Cgroup:   j.Abilities.Cgroup(pod),
		SELinux:  j.Abilities.SandboxSELinux(pod),
	}
	var handlerErr error
	spec.Labels.RuntimeHandler, handlerErr = j.pod.Desired.Config.RuntimeHandler(pod)
	spec.Labels.Devices = j.pod.Desired.Devices
	earlier := sets.New[string]()
	for _, c := range j.pod.Observed.Containers {
		earlier.Insert(c.Labels.SandboxID)
	}
	return call(func(ctx context.Context) error {
		if err := cmp.Or(hostnameErr, handlerErr); err != nil {
			return err
		}
		// If a sandbox is lost together with its network record, only its containers lead to its address.
		for id := range earlier {
			if err := j.Network.Detach(ctx, j.uid, id, ""); err != nil {
				return fmt.Errorf("freeing the address of an earlier sandbox: %w", err)
			}
		}
		// Until the pod has a container, only the folder would lead to a sandbox whose own record is lost.
		if err := j.folder.Create(); err != nil {
			return err
		}
		sandbox, err := j.Runtime.CreateSandbox(ctx, spec)
		if err == nil && !sandbox.Ready {
			err = errors.New("the sandbox died as it started")
		}
		if err != nil && ctx.Err() == nil {
			// Left in place, it would be removed and made again without any back-off.
			return errors.Join(err, j.Runtime.RemoveSandbox(ctx, j.uid))
		}
		return err
	})
}

func attachNetwork(j *job) action {
	pod, sandbox := j.pod.Desired.Pod, j.pod.Observed.Sandbox
	return callThen(func(ctx context.Context) error { return j.Network.Attach(ctx, pod, sandbox.ID, sandbox.NetNS) }, notePortsOpened)
}

func restorePorts(j *job) action {
	pod, ips := j.pod.Desired.Pod, j.pod.SandboxIPs()
	return callThen(func(context.Context) error { return j.Network.RestorePorts(pod, ips) }, notePortsOpened)
}

func notePortsOpened(done *completion) { done.progress.portsOpened = true }
