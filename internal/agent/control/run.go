package control

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth/internal/api/podspec"
	"berth/internal/controller/cronjobs"
	"berth/runtime"
)

// lookEvery is how often a run that is followed looks for its next container.
const lookEvery = 50 * time.Millisecond

// runCronJob shows the output of a new Job until that ends. The code is 0 if it has completed, and otherwise that of its last container to fail.
func (s Server) runCronJob(ctx context.Context, cron podspec.Ref, streams session) (code int32, err error) {
	job, ended, err := s.Workloads.Plane.RunCronJob(ctx, cron)
	if err != nil {
		return 0, err
	}
	_, _ = fmt.Fprintf(streams.stderr, "started job/%s\n", job.Name)
	f := follower{Server: s, job: job, streams: streams, shown: sets.New[string](), failureCode: 1}
	for {
		f.catchUp(ctx)
		select {
		case <-ctx.Done():
			return 0, fmt.Errorf("following job/%s: %w", job.Name, ctx.Err())
		case <-time.After(lookEvery):
		case job = <-ended:
			f.catchUp(ctx)
			return f.outcome(job)
		}
	}
}

// follower shows what the containers of one Job print.
type follower struct {
	Server
	job     *batchv1.Job
	streams session
	// shown has the containers' IDs, and the pods' UIDs once it has said why they are stuck.
	shown       sets.Set[string]
	failureCode int32
}

func (f *follower) catchUp(ctx context.Context) {
	pods := slices.DeleteFunc(f.Store.Pods(), func(pod *v1.Pod) bool { return !metav1.IsControlledBy(pod, f.job) })
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pod := range pods {
		for i, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			// A sidecar's output would hold up that of the containers which it outlives.
			if i >= len(pod.Spec.InitContainers) || !podspec.IsSidecar(&pod.Spec.InitContainers[i]) {
				f.show(ctx, c)
			}
		}
		if described := f.Store.Describe(pod.Namespace, pod.Name); !hasStarted(pod) && len(described) > 0 && described[0].Stuck && !f.shown.Has(string(pod.UID)) {
			f.shown.Insert(string(pod.UID))
			_, _ = fmt.Fprintf(f.streams.stderr, "pod %s: %s\n", pod.Name, described[0].Summary)
		}
	}
}

func (f *follower) show(ctx context.Context, c v1.ContainerStatus) {
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if exit != nil && exit.ExitCode != 0 {
		f.failureCode = exit.ExitCode
	}
	started := c.State.Running != nil || exit != nil && exit.ContainerID == c.ContainerID
	if !started || f.shown.Has(c.ContainerID) {
		return
	}
	f.shown.Insert(c.ContainerID)
	_, id, _ := strings.Cut(c.ContainerID, "://")
	if err := f.Runtime.Logs(ctx, id, runtime.LogRequest{Follow: true}, f.streams.stdout); err != nil {
		_, _ = fmt.Fprintf(f.streams.stderr, "cannot show the output of container %s: %v\n", c.Name, err)
	}
}

func (f *follower) outcome(job *batchv1.Job) (code int32, err error) {
	switch end := cronjobs.EndOf(job); {
	case end == nil:
		return 0, fmt.Errorf("job/%s was deleted before it had ended", job.Name)
	case end.Type == batchv1.JobFailed:
		_, _ = fmt.Fprintf(f.streams.stderr, "job/%s has failed: %s\n", job.Name, end.Message)
		return f.failureCode, nil
	}
	return 0, nil
}
