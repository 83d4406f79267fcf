package apisync

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/status"
)

// sync makes the one write that a pod's name needs next. The watch's event for that write brings the name up again.
func (p *Publisher) sync(ctx context.Context, name types.NamespacedName) error {
	remote, listed := p.remote.get(name)
	if !listed {
		return nil
	}
	if remote.pod == nil {
		p.delays.end(name)
		return p.createMirror(ctx, name)
	}
	if static, isMirror := mirrored(remote.pod); isMirror {
		return p.syncMirror(ctx, remote, static)
	}
	local := p.options.Store.Entry(remote.pod.UID)
	// A restored store can take a deletion back. The pod then starts again, and must not be reported as finished.
	if local.Stage == status.Tentative || (local.Pod.DeletionTimestamp != nil && remote.pod.DeletionTimestamp == nil) {
		return nil
	}
	removed := local.Stage == status.Removed && remote.pod.DeletionTimestamp != nil
	// Of a pod that has its exit codes and is about to go, nobody would read more.
	if !removed || !desired.Terminal(remote.pod.Status.Phase) || len(remote.pod.Finalizers) > 0 {
		if err := p.writeStatus(ctx, &remote, status.Merge(remote.pod, local.Pod, local.Pod.Generation)); err != nil || !removed {
			return err
		}
	}
	return p.deleteNow(ctx, remote)
}

// writeStatus sends the UID and the resource version along, so it lands neither on another pod nor over another's write.
// It moves remote on to the version that it has written.
func (p *Publisher) writeStatus(ctx context.Context, remote *apiPod, podStatus v1.PodStatus) error {
	name := status.NameOf(remote.pod)
	podStatus, err := status.AsStored(podStatus)
	sentAlready := remote.answered != nil && equality.Semantic.DeepEqual(podStatus, *remote.answered)
	if err != nil || sentAlready || equality.Semantic.DeepEqual(podStatus, remote.pod.Status) {
		p.delays.end(name)
		return err
	}
	if left := p.delays.left(name, delayFor(remote.pod, podStatus), time.Now()); left > 0 {
		p.queue.AddAfter(name, left)
		return nil
	}
	written, err := p.options.Client.Pods(name.Namespace).UpdateStatus(ctx, &v1.Pod{ObjectMeta: remote.pod.ObjectMeta, Spec: remote.pod.Spec, Status: podStatus})
	if err == nil {
		p.delays.end(name)
		remote.pod = written
		remote.answered = &podStatus
		p.remote.refresh(*remote)
	}
	return p.handleWriteError(ctx, *remote, err)
}

// handleWriteError returns the error of a write if it calls for another try.
func (p *Publisher) handleWriteError(ctx context.Context, remote apiPod, err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		// The watch may be slow to bring the newer version.
		if newer, err := p.options.Client.Pods(remote.pod.Namespace).Get(ctx, remote.pod.Name); err == nil {
			p.remote.refresh(apiPod{pod: newer, list: remote.list})
		}
	}
	return err
}

func (p *Publisher) deleteNow(ctx context.Context, remote apiPod) error {
	pod := remote.pod
	// Only its finalizers hold such a pod.
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && len(pod.Finalizers) > 0 {
		return nil
	}
	return p.handleWriteError(ctx, remote, p.options.Client.Pods(pod.Namespace).DeleteNow(ctx, pod))
}

// clusterNameOf is the key that one of the node's pods, or its mirror pod, has on the API server.
func clusterNameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: desired.ClusterName(pod)}
}

// staticNamed finds a local pod too.
func (p *Publisher) staticNamed(name types.NamespacedName) (pod *v1.Pod, desiredState *desired.State) {
	desiredState, _ = p.mirrorInputs()
	if desiredState != nil {
		for _, pod := range desiredState.Pods {
			if clusterNameOf(pod.Pod) == name && !desired.Assigned(pod.Pod) {
				return pod.Pod, desiredState
			}
		}
	}
	return nil, desiredState
}

func (p *Publisher) createMirror(ctx context.Context, name types.NamespacedName) error {
	static, _ := p.staticNamed(name)
	_, nodeUID := p.mirrorInputs()
	if static == nil || nodeUID == "" {
		return nil
	}
	if _, err := p.options.Client.Pods(name.Namespace).Create(ctx, mirrorOf(static, nodeUID)); err != nil {
		return fmt.Errorf("creating the mirror pod: %w", err)
	}
	return nil
}

func (p *Publisher) syncMirror(ctx context.Context, remote apiPod, uid types.UID) error {
	static, desiredState := p.staticNamed(status.NameOf(remote.pod))
	local := p.options.Store.Entry(uid)
	switch {
	case desiredState == nil:
		return nil
	case mirrorIsStale(remote.pod, static, local, *desiredState):
		return p.deleteNow(ctx, remote)
	case local.Stage == status.Tentative:
		return nil
	}
	return p.writeStatus(ctx, &remote, status.Merge(remote.pod, local.Pod, remote.pod.Generation))
}
