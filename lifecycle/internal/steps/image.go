package steps

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"berth/internal/agent/timeline"
	"berth/internal/backoff"
	"berth/lifecycle/internal/explain"
	"berth/lifecycle/internal/images"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

func findImage(j *job) action {
	container := j.container()
	sources := j.sources(j.pod)
	events := j.events()
	return func(ctx context.Context) (commit, error) {
		defer j.live.pulls.remove(container.Name)
		var pulled, copied atomic.Bool
		began := time.Now()
		image, err := j.Images.Find(ctx, sources, container, func(progress string) {
			j.live.pulls.set(container.Name, progress)
			copied.Store(progress == images.CopyingFromDocker)
			if !pulled.Swap(true) {
				events.Normal("Pulling", "getting image "+container.Image)
			}
		})
		if err != nil {
			return nil, err
		}
		detail := "already on the node"
		if pulled.Load() {
			detail = container.Image
			if copied.Load() {
				detail += " from Docker"
			}
			events.Normal("Pulled", fmt.Sprintf("got image %s in %s", detail, time.Since(began).Round(time.Millisecond)))
		} else {
			events.Normal("Pulled", "image "+container.Image+" is already on the node")
		}
		return func(done *completion) {
			done.timeline.End(j.step, time.Now(), explain.SpanEnd{Outcome: timeline.Done, Detail: detail})
			// The pod may name another image by now.
			if plan.ImageOf(done.pod.Desired.Pod, container.Name) == container.Image {
				done.progress.images[container.Name] = image
			}
		}, nil
	}
}

// forbiddenByPolicy holds if a pull is needed and imagePullPolicy is Never.
func forbiddenByPolicy(err error) bool {
	return errors.Is(err, images.ErrNeverPull) || errors.Is(err, images.ErrNeverVerify)
}

// pullRetryPolicy spares registries, and retries sooner what has not reached one.
func pullRetryPolicy(node *Node, err error) backoff.Policy {
	if forbiddenByPolicy(err) || errors.Is(err, runtime.ErrUnavailable) {
		return QuickRetry()
	}
	return node.PullBackOff
}

func pullFailureReason(err error, failures int) string {
	switch {
	case forbiddenByPolicy(err):
		return plan.ReasonNeverPull
	case failures == 1:
		return plan.ReasonPullFailed
	}
	return plan.ReasonPullBackOff
}
