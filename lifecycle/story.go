package lifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/timeline"
	"berth/internal/api/podspec"
)

// story brings the timeline up to date, and says what the pod waits for.
func (w *worker) story(pod *v1.Pod) timeline.Story {
	v := view{
		situation: w.state, plan: w.report.plan, pod: pod, probeFailures: w.probeFailures.read(),
		missing: w.report.missing, blind: w.sight.err, seen: w.sight.seen, gone: w.gone,
	}
	if v.wish.outage != "" || v.now.IsZero() || v.blind != nil {
		// No decision has been made that would have read the clock.
		v.now = time.Now()
	}
	if !w.gone {
		w.chronicle.follow(v)
	}
	for probe := range v.probeFailures {
		if v.runOf(probe).ID == "" {
			w.probeFailures.set(probe, "")
		}
	}
	wait := v.explain()
	story := timeline.Story{Timeline: w.chronicle.Timeline, Wait: wait.Wait, Settled: wait.settled, Stuck: wait.stuck, KillAt: v.killAt()}
	for _, c := range v.observed.Containers {
		if running(&c) {
			story.PIDs = append(story.PIDs, c.PID)
		}
	}
	for container := range podspec.Containers(&pod.Spec) {
		if latest := v.observed.Latest(container.Name); latest != nil && (!v.record.Failure.Reclaimed || v.keepsVolumes()) {
			for _, path := range latest.Labels.ImageVolumes {
				story.ImageVolumes = append(story.ImageVolumes, timeline.ImageVolume{Container: container.Name, Path: timeline.Line(path)})
			}
		}
	}
	return story
}

// depart ends the story of a pod of which nothing is left on the node, or in the API server.
func (w *worker) depart(removed time.Time) {
	now, finalized := time.Now(), timeline.Key{Step: spanFinalized}
	w.chronicle.Begin(finalized, removed)
	w.chronicle.End(finalized, now, timeline.Done, "")
	w.chronicle.Cancel(now, func(timeline.Key) bool { return true })
	w.publish()
	w.Status.DeletePod(w.uid)
}
