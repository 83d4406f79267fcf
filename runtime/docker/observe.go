package docker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// Watch implements runtime.Runtime.
func (r *Runtime) Watch(ctx context.Context, changed func(types.UID)) (<-chan error, error) {
	pingCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := r.negotiate(pingCtx); err != nil {
		return nil, err
	}
	r.endAllStrays(pingCtx)
	// The next pod's start tries again, and says why it fails.
	if daemon, err := r.daemon(pingCtx); err == nil {
		_ = daemon.cgroups.LimitRoot(pingCtx)
	}
	messages, errs := r.subscribe(ctx, filters.Arg("label", runtime.LabelFormat), filters.Arg("event", "die"), filters.Arg("event", "destroy"))
	ended := make(chan error, 1)
	go func() {
		for {
			select {
			case message := <-messages:
				changed(types.UID(message.Actor.Attributes[runtime.LabelPodUID]))
			case err := <-errs:
				ended <- fmt.Errorf("%w: the event stream ended: %v", runtime.ErrUnavailable, err)
				return
			}
		}
	}()
	return ended, nil
}

// subscribe asks for events from now on by time, as Docker answers the request before it subscribes.
func (r *Runtime) subscribe(ctx context.Context, matches ...filters.KeyValuePair) (<-chan events.Message, <-chan error) {
	return r.client().Events(ctx, events.ListOptions{
		Since:   time.Now().Format(time.RFC3339Nano),
		Filters: filters.NewArgs(append(matches, filters.Arg("type", string(events.ContainerEventType)))...),
	})
}

// list returns our containers and sandboxes that have a label. It takes no container's lock.
func (r *Runtime) list(ctx context.Context, label string) ([]container.Summary, error) {
	all, err := r.client().ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", label))})
	return slices.DeleteFunc(all, func(c container.Summary) bool { return !r.owns(c) }), classify(err)
}

// owns also checks the name, as a container run from a committed image inherits the labels.
func (r *Runtime) owns(c container.Summary) bool {
	pod, ok := runtime.DecodePodLabels(c.Labels)
	name := sandboxName(pod.UID)
	if labels, isContainer := runtime.DecodeContainerLabels(c.Labels); isContainer {
		name = containerName(labels)
	}
	return ok && r.options.Owner.Owns(pod) && slices.Contains(c.Names, "/"+name)
}

// Pods implements runtime.Runtime.
func (r *Runtime) Pods(ctx context.Context) ([]runtime.PodLabels, error) {
	summaries, err := r.list(ctx, runtime.LabelFormat)
	if err != nil {
		return nil, err
	}
	pods := map[types.UID]runtime.PodLabels{}
	for _, summary := range summaries {
		pod, _ := runtime.DecodePodLabels(summary.Labels)
		pods[pod.UID] = pod
	}
	return slices.Collect(maps.Values(pods)), nil
}

// Inspect implements runtime.Runtime.
func (r *Runtime) Inspect(ctx context.Context, uid types.UID) (runtime.Pod, error) {
	summaries, err := r.list(ctx, runtime.LabelPodUID+"="+string(uid))
	if err != nil {
		return runtime.Pod{}, err
	}
	var pod runtime.Pod
	for _, summary := range summaries {
		details, err := r.client().ContainerInspect(ctx, summary.ID)
		if errdefs.IsNotFound(err) {
			continue
		}
		if err != nil {
			return runtime.Pod{}, classify(err)
		}
		if labels, isContainer := runtime.DecodeContainerLabels(summary.Labels); isContainer {
			pod.Containers = append(pod.Containers, describeContainer(details, labels))
		} else {
			pod.Sandbox = new(describeSandbox(details))
		}
	}
	return pod, nil
}

func describeContainer(details container.InspectResponse, labels runtime.ContainerLabels) runtime.Container {
	state := details.State
	c := runtime.Container{ID: details.ID, Labels: labels, State: runtime.Exited, StartedAt: parseTime(state.StartedAt)}
	switch {
	case state.Running:
		c.State, c.PID = runtime.Running, state.Pid
	case state.Status == container.StateCreated && strings.HasSuffix(state.Error, context.Canceled.Error()):
		// Newer daemons give up a start whose caller has gone, but only before there is a process.
		c.State = runtime.Created
	case state.Error != "" && state.Status == container.StateCreated:
		c.StartedAt = parseTime(details.Created)
		c.Exit = runtime.FailedStart(state.Error, c.StartedAt)
	case c.StartedAt.IsZero():
		c.State = runtime.Created
	default:
		outOfMemory := state.OOMKilled || state.ExitCode == runtime.CodeKilled && cgroup.LoggedOOMKill(details.ID, parseTime(details.Created))
		c.Exit = runtime.ExitWithCode(int32(state.ExitCode), outOfMemory, parseTime(state.FinishedAt))
	}
	return c
}

// parseTime gives the zero time for Docker's "never".
func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339Nano, text)
	return parsed
}
