package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/containers"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/runtime"
)

// containerd forgets a run with its task, so the back end adds these labels as the run goes on.
const (
	labelStarted = "io.berth.run.started"
	labelExit    = "io.berth.run.exit"
)

// Pods implements runtime.Runtime.
func (r *Runtime) Pods(ctx context.Context) ([]runtime.PodLabels, error) {
	kept := r.keptLogs("")
	records, err := r.allRecords(ctx)
	if err != nil {
		return nil, classify(err)
	}
	r.abandonLogs(ctx, kept, records)
	pods, err := r.sandboxedPods()
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		if labels, ours := r.decode(record); ours {
			pods[labels.Pod.UID] = labels.Pod
			r.noteMissedStart(ctx, record)
		}
	}
	return slices.Collect(maps.Values(pods)), nil
}

// allRecords also brings the index up to date.
func (r *Runtime) allRecords(ctx context.Context) ([]containers.Container, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	mark := r.index.Mark()
	records, err := r.client.ContainerService().List(ctx, fmt.Sprintf("labels.%q", runtime.LabelFormat))
	if err != nil {
		return nil, fmt.Errorf("listing the containers: %w", err)
	}
	for _, record := range records {
		r.index.Add(podOf(record.ID), record.ID)
	}
	r.index.Sweep(mark)
	return records, nil
}

func (r *Runtime) recordsOf(ctx context.Context, uid types.UID) (records []containers.Container, err error) {
	ids, complete := r.index.Of(uid)
	if !complete {
		all, err := r.client.ContainerService().List(ctx, fmt.Sprintf("labels.%q==%q", runtime.LabelPodUID, uid))
		if err != nil {
			return nil, fmt.Errorf("listing the pod's containers: %w", err)
		}
		return all, nil
	}
	for _, id := range ids {
		record, err := r.client.ContainerService().Get(ctx, id)
		if ignoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading the container's record: %w", err)
		}
		if err == nil {
			records = append(records, record)
		}
	}
	return records, nil
}

func (r *Runtime) decode(record containers.Container) (runtime.ContainerLabels, bool) {
	labels, ok := runtime.DecodeContainerLabels(record.Labels)
	return labels, ok && r.options.Owner.Owns(labels.Pod) && podOf(record.ID) == labels.Pod.UID
}

// Inspect implements runtime.Runtime.
func (r *Runtime) Inspect(ctx context.Context, uid types.UID) (runtime.Pod, error) {
	kept := r.keptLogs(string(uid) + ".")
	records, err := r.recordsOf(ctx, uid)
	if err != nil {
		return runtime.Pod{}, classify(err)
	}
	r.abandonLogs(ctx, kept, records)
	var pod runtime.Pod
	pod.Sandbox, err = r.inspectSandbox(uid)
	if err != nil {
		return runtime.Pod{}, err
	}
	if err := r.checkPIDHolder(ctx, pod.Sandbox); err != nil {
		return runtime.Pod{}, classify(err)
	}
	for _, record := range records {
		if _, ours := r.decode(record); !ours {
			continue
		}
		container, err := r.inspectContainer(ctx, record)
		if isNotFound(err) {
			continue
		}
		if err != nil {
			return runtime.Pod{}, classify(err)
		}
		r.adoptLog(ctx, record, container)
		pod.Containers = append(pod.Containers, container)
	}
	if pod.Sandbox == nil {
		pod.Sandbox, err = r.recoverSandbox(ctx, uid, pod.Containers)
		if err != nil {
			return runtime.Pod{}, err
		}
	}
	return pod, nil
}

func (r *Runtime) inspectContainer(ctx context.Context, record containers.Container) (runtime.Container, error) {
	process, err := r.process(ctx, record.ID, "")
	if isNotFound(err) && record.Labels[labelExit] == "" {
		// A Release may have come between the two reads.
		record, err = r.client.ContainerService().Get(ctx, record.ID)
	} else if isNotFound(err) {
		err = nil
	}
	if err != nil {
		return runtime.Container{}, err
	}
	container := runtime.Container{ID: record.ID, State: runtime.Exited, StartedAt: record.CreatedAt, Unreleased: true}
	container.Labels, _ = r.decode(record)
	container.User = decodeUser(record.Labels[labelUser])
	started, unstarted := time.Parse(time.RFC3339Nano, record.Labels[labelStarted])
	if unstarted == nil {
		container.StartedAt = started
	}
	switch {
	case json.Unmarshal([]byte(record.Labels[labelExit]), &container.Exit) == nil:
		container.Unreleased = process != nil
	case process == nil && unstarted == nil:
		container.Exit = runtime.Exit{Code: 255, Reason: runtime.ReasonUnknown, Time: time.Now()}
	case process == nil, process.Status == task.Status_CREATED:
		container.State = runtime.Created
		container.StartedAt = time.Time{}
		container.Unreleased = false
	case process.Status == task.Status_STOPPED:
		container.Exit = runtime.ExitWithCode(int32(process.ExitStatus), r.ranOutOfMemory(record, process.ExitStatus, container.StartedAt), process.ExitedAt.AsTime())
	case process.Status == task.Status_UNKNOWN:
		return runtime.Container{}, fmt.Errorf("the shim of container %s does not answer", container.Labels.Name)
	default:
		container.State = runtime.Running
		container.PID = int(process.Pid)
		container.Unreleased = false
	}
	return container, nil
}

// process returns a container's main process, or with an execID another of its processes.
func (r *Runtime) process(ctx context.Context, id, execID string) (*task.Process, error) {
	response, err := r.client.TaskService().Get(ctx, &tasks.GetRequest{ContainerID: id, ExecID: execID})
	return response.GetProcess(), err
}

// ranOutOfMemory asks the kernel as well, as the event is lost while the agent is down, can come after the exit,
// and under systemd is sometimes never sent.
func (r *Runtime) ranOutOfMemory(record containers.Container, code uint32, started time.Time) bool {
	if code != runtime.CodeKilled {
		return false
	}
	r.mu.Lock()
	announced := r.outOfMemory.Has(record.ID)
	r.mu.Unlock()
	group := cgroupOf(record)
	return announced || cgroup.At(group).OOMKills() > 0 || cgroup.LoggedOOMKill(record.ID, started)
}
