// Package podaccess finds the container that a request for logs or a command means, and says why there is none.
package podaccess

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/mailbox"
	"berth/runtime"
	"berth/status"
)

const inspectTimeout = 5 * time.Second

// Pods are the node's pods.
type Pods struct {
	Store   *status.Store
	Runtime runtime.Runtime
	// Connected is closed once Runtime may be used.
	Connected <-chan struct{}
	// AwaitPods fails while the agent has not found its pods yet, so that Store may lack some.
	AwaitPods func(context.Context) error
}

// Reachable reports whether Runtime may be used.
func (p Pods) Reachable() bool { return mailbox.IsClosed(p.Connected) }

// Inspect asks the runtime what it has of a pod now.
func (p Pods) Inspect(ctx context.Context, uid types.UID) (runtime.Pod, error) {
	if !p.Reachable() {
		return runtime.Pod{}, runtime.ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	return p.Runtime.Inspect(ctx, uid)
}

// Running returns the ID of a container that runs.
func (p Pods) Running(ctx context.Context, pod *v1.Pod, name string) (string, error) {
	observed, err := p.Inspect(ctx, pod.UID)
	if err != nil {
		return "", err
	}
	if latest := observed.Latest(name); latest != nil && latest.State == runtime.Running {
		return latest.ID, nil
	}
	return "", fmt.Errorf("container %s is not running: %s", name, p.Why(pod))
}

// Run returns the ID of a container that has started. The previous one is that which the status shows as the last state.
func (p Pods) Run(ctx context.Context, pod *v1.Pod, name string, previous bool) (string, error) {
	observed, err := p.Inspect(ctx, pod.UID)
	if err != nil {
		return "", err
	}
	if latest := observed.Latest(name); !previous && latest != nil && latest.State != runtime.Created {
		return latest.ID, nil
	}
	if !previous {
		return "", fmt.Errorf("container %s has not started: %s", name, p.Why(pod))
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, c := range observed.Containers {
			if last := status.LastTerminationState.Terminated; status.Name == name && last != nil && strings.HasSuffix(last.ContainerID, "://"+c.ID) {
				return c.ID, nil
			}
		}
	}
	return "", fmt.Errorf("no previous run of container %s is kept", name)
}

// Why is the sentence on what a pod waits for.
func (p Pods) Why(pod *v1.Pod) string {
	for _, newest := range p.Store.Describe(pod.Namespace, pod.Name) {
		for _, version := range append(newest.Earlier, newest) {
			if version.UID == pod.UID && version.State != status.StateGone {
				return version.Summary
			}
		}
	}
	return "The pod is gone."
}
