package steps

import (
	"context"
	"fmt"

	"berth/internal/api/podspec"
	"berth/lifecycle/internal/plan"
	"berth/runtime"
)

func resize(j *job) action {
	pod := j.pod.Desired.Pod
	request := runtime.ResizeRequest{Cgroup: j.Abilities.Cgroup(pod), Containers: map[string]runtime.Resources{}}
	resized := map[string]podspec.Compute{}
	var unenforced error
	for _, run := range j.pod.ToResize() {
		container := podspec.Container(&pod.Spec, run.Labels.Name)
		resized[run.ID] = podspec.ComputeOf(container.Resources)
		if err := j.Abilities.CheckLimits(pod, container); err != nil {
			unenforced = fmt.Errorf("container %s: %w", container.Name, err)
		}
		if plan.Running(&run) {
			request.Containers[run.ID] = j.Abilities.Resources(pod, container)
		}
	}
	return callThen(
		func(ctx context.Context) error {
			if unenforced != nil {
				return unenforced
			}
			return j.Runtime.Resize(ctx, request)
		},
		func(done *completion) {
			for id, resources := range resized {
				done.updateRun(id, func(run *plan.RunRecord) { run.Resize = plan.ResizeRecord{Done: true, Compute: resources} })
			}
		},
	)
}
