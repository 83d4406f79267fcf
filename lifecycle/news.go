package lifecycle

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/desired"
)

// news is what a worker tells the Manager about its pod.
type news struct {
	// observed means that the pod has been looked at.
	observed bool
	// idle means that nothing of the pod has started, or all has finished.
	idle bool
	// staying means that the pod has been looked at and is not on its way out.
	staying bool
	// finished means that the pod will not run again, so its claims are free.
	finished bool
	// prepared means that the pod has its images and configuration, and could start at once.
	prepared bool
	// releasesDisk means that the pod's files are about to go, and releasesMemory that it is stopping to give back its memory.
	releasesDisk, releasesMemory bool
	halt                         haltNews
}

// workerEvent is news from a worker, or its exit.
type workerEvent struct {
	uid    types.UID
	news   news
	exited bool
}

func (s *shared) send(ctx context.Context, event workerEvent) {
	select {
	case s.events <- event:
	case <-ctx.Done():
	}
}

func (w *worker) tellManager(ctx context.Context) {
	s := w.state
	over := w.report.plan.ended && !s.observed.AnyRunning() && !s.hasSandboxOrAddress()
	reclaiming := s.record.Failure.Reason == reasonEvicted && !s.record.Failure.Reclaimed
	w.freed.Store(over && !reclaiming)
	now := news{observed: true, staying: !w.report.plan.ended, finished: over, idle: over || len(s.observed.Containers) == 0}
	awaitsReport := over && s.unreported()
	now.releasesDisk = (reclaiming || s.terminating() && !awaitsReport) && !s.keepsVolumes()
	now.releasesMemory = reclaiming && s.record.Failure.ForMemory
	now.halt = s.haltNews(w.sight.stale || len(w.tasks.cancels) > 0)
	w.report.missing = nil
	if s.wish.blocked != "" && !desired.Assigned(s.wish.pod) && s.wish.misfit == (misfit{}) && !w.report.plan.ended {
		w.report.missing = w.missingConfig()
		if w.report.missing == nil {
			w.report.missing = w.heldPort()
		}
		now.prepared = !now.idle || w.report.missing == nil && len(s.images) == len(s.wish.pod.Spec.InitContainers)+len(s.wish.pod.Spec.Containers)
	}
	if now != w.told {
		w.told = now
		w.send(ctx, workerEvent{uid: w.uid, news: now})
	}
}
