package lifecycle

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
	"berth/runtime"
)

// listedUID is the pod's own, or for a static pod that of its mirror.
func (w *worker) listedUID() types.UID {
	if containers := w.state.observed.Containers; w.Cluster != nil && len(containers) > 0 {
		if pod := containers[0].Labels.Pod; pod.Source != desired.SourceAPI {
			return w.Cluster.ListedUID(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	return w.uid
}

// drain is cancelled when its time is up, and the stop goes on whatever its outcome.
func (w *worker) drain(c runtime.Container) action {
	events, uid := w.eventsOf(c.Labels.Name), w.listedUID()
	return func(ctx context.Context) (func(), error) {
		var err error
		if w.Cluster != nil {
			err = w.Cluster.Drain(ctx, uid)
		}
		ended := time.Now()
		return func() {
			stop := w.state.record.Runs[c.ID].Stop
			if err == nil {
				w.state.record = w.state.record.withRun(c.ID, func(run *runRecord) { run.Stop.Drained = earliest(stop.Drained, ended) })
			} else if stop.begun() && !ended.Before(stop.Drained) {
				w.log.Warn("stopping a container that may still get new connections", "container", c.Labels.Name, "error", err)
				events.warning("DrainIncomplete", "stopping although "+err.Error())
			}
		}, nil
	}
}
