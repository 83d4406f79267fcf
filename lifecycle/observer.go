package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/lifecycle/internal/checkpoint"
	"berth/lifecycle/internal/events"
	"berth/lifecycle/internal/plan"
	"berth/lifecycle/internal/steps"
	"berth/runtime"
)

const observeTimeout = 15 * time.Second

// observer is the part of a worker that knows what the runtime and the network hold of the pod.
type observer struct {
	node       *node
	uid        types.UID
	checkpoint *checkpoint.Store

	// Observation is the last that succeeded.
	plan.Observation
	// messages are the termination messages, by container ID.
	messages map[string]string
	// inspected means that an observation has succeeded, and stale that something may have changed since.
	inspected, stale bool
	// retry holds the failure of the last observation.
	retry plan.Retry
}

func newObserver(node *node, uid types.UID, store *checkpoint.Store) *observer {
	return &observer{node: node, uid: uid, checkpoint: store, messages: map[string]string{}, stale: true}
}

// observe reports whether it has renewed the observation.
func (o *observer) observe(ctx context.Context, events events.Recorder) bool {
	if time.Now().Before(o.retry.At) {
		return false
	}
	bounded, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	observed, err := o.node.Runtime.Inspect(bounded, o.uid)
	if err != nil {
		if ctx.Err() == nil {
			o.retry = o.node.steps.NextRetry(o.retry, "inspect", err, steps.QuickRetry(), events.Log)
		}
		return false
	}
	hasGarbage := o.node.Collector.HasGarbage(observed)
	observed = withVanished(observed, o.lastKnown(events.Log), time.Now())
	o.announceChanges(observed, events)
	o.readMessages(bounded, observed, events.Pod)
	o.Observation = plan.Observation{Observed: observed, Attachment: o.node.Network.Lookup(o.uid), HasGarbage: hasGarbage}
	o.inspected = true
	o.stale = false
	o.retry = plan.Retry{}
	return true
}

// lastKnown is the last observation, which before the first is that of an earlier run of the agent.
func (o *observer) lastKnown(log *slog.Logger) runtime.Pod {
	if o.inspected {
		return o.Observed
	}
	stored, err := o.checkpoint.LoadLastRuns()
	if err != nil {
		log.Warn("cannot read which containers have run; the runtime's own record stands", "error", err)
	}
	return stored
}

// withVanished keeps the last run of a container that something other than the agent has removed,
// so that its restart count holds and a finished container does not run again.
func withVanished(observed, before runtime.Pod, now time.Time) runtime.Pod {
	for _, old := range before.Containers {
		if old.State == runtime.Created || old.Labels.Ephemeral == runtime.EphemeralForSession || before.Latest(old.Labels.Name).ID != old.ID {
			continue
		}
		if current := observed.Latest(old.Labels.Name); current != nil && current.Labels.Attempt >= old.Labels.Attempt {
			continue
		}
		if old.State == runtime.Running {
			old.Exit = runtime.Exit{
				Code:    runtime.CodeKilled,
				Reason:  "ContainerStatusUnknown",
				Message: "the container was removed by something other than Berth",
				Time:    now,
			}
		}
		old.State = runtime.Exited
		old.Unreleased = false
		observed.Containers = append(observed.Containers, old)
	}
	return observed
}

// announceChanges goes by the observation, as a start also succeeds for a program that cannot be run.
func (o *observer) announceChanges(observed runtime.Pod, events events.Recorder) {
	for _, c := range observed.Containers {
		name := c.Labels.Name
		before := o.Observed.Latest(name)
		if before == nil || before.ID != c.ID || before.State == c.State {
			continue
		}
		switch {
		case c.Exit.Reason == runtime.ReasonStartError:
			events.ForContainer(name).Warning("Failed", "container "+name+" could not be started: "+c.Exit.Message)
		case before.State == runtime.Created:
			events.ForContainer(name).Normal("Started", "started container "+name)
		}
		if c.State == runtime.Exited {
			events.Log.Info("container exited", "container", name, "code", c.Exit.Code, "reason", c.Exit.Reason)
		}
	}
}
