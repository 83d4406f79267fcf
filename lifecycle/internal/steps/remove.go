package steps

import (
	"context"

	"berth/internal/agent/desired"
	"berth/lifecycle/internal/checkpoint"
	"berth/runtime"
)

// discardContainer removes a container that was created and must not start, or that of a debug session.
func discardContainer(j *job) action {
	run := j.run()
	return call(func(ctx context.Context) error {
		if run.Labels.Ephemeral == runtime.EphemeralForSession {
			if err := j.folder.RemoveContainer(run.Labels.Name); err != nil {
				return err
			}
		}
		return j.Runtime.Remove(ctx, run.ID)
	})
}

func prune(j *job) action {
	return call(func(ctx context.Context) error { return j.Collector.Prune(ctx, j.pod.Observed) })
}

func reclaim(j *job) action {
	return callThen(j.reclaim, func(done *completion) { done.pod.Record.Failure.Reclaimed = true })
}

// reclaim removes the pod's containers and files, but not its record.
func (j *job) reclaim(ctx context.Context) error {
	keepVolumes := j.pod.KeepsVolumes()
	if keepVolumes {
		if err := j.saveImageVolumes(ctx); err != nil {
			return err
		}
	}
	return j.Collector.Reclaim(ctx, j.uid, j.pod.Observed, keepVolumes)
}

// removeSandbox also frees the volumes of an assigned pod that has finished, as the kubelet does. It never runs again.
func removeSandbox(j *job) action {
	finished := !desired.Static(j.pod.Desired.Pod) && j.pod.Ended && !j.pod.Terminating()
	return call(func(ctx context.Context) error {
		if finished {
			if err := j.folder.RemoveVolumes(); err != nil {
				j.Log.Warn("some of a finished pod's files stay until it is deleted", "uid", j.uid, "error", err)
			}
		}
		return j.Collector.RemoveSandbox(ctx, j.uid, j.pod.Observed)
	})
}

func removePod(j *job) action {
	remove := j.removeAll
	if j.pod.KeepsVolumes() {
		remove = j.removeAllButVolumes
	}
	return callThen(remove, func(done *completion) { done.progress.removed = true })
}

func (j *job) removeAll(ctx context.Context) error {
	if err := j.Collector.RemovePod(ctx, j.uid, j.pod.Observed); err != nil {
		return err
	}
	// A folder that stays is no error to the collector. A second try tells why it does, if it does.
	j.Status.SetLeftover(j.uid, j.folder.Remove())
	return nil
}

func (j *job) removeAllButVolumes(ctx context.Context) error {
	if err := j.reclaim(ctx); err != nil {
		return err
	}
	return checkpoint.RemoveRecord(j.folder)
}
