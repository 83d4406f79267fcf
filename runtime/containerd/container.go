package containerd

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/errdefs"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/cgroup"
	"berth/runtime"
	"berth/runtime/containerd/internal/logs"
)

// What Start needs is stored with the container, so that another run of the agent can start it.
const (
	labelLayers = "io.berth.run.layers"
	labelLog    = "io.berth.run.log"
	labelStdin  = "io.berth.run.stdin"
	// labelStdinOnce is there if the input closes after the first attach.
	labelStdinOnce = "io.berth.run.stdinOnce"
	// labelKeepLayers makes containerd's collector keep the image's layers, even if the image is removed.
	labelKeepLayers = "containerd.io/gc.ref.snapshot." + snapshotter
)

// containerID is the same for the same run, so that containerd itself refuses to create one twice.
// It starts with the pod's UID, as events carry nothing but the ID.
func containerID(labels runtime.ContainerLabels) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", labels.Name, labels.Attempt))
	return fmt.Sprintf("%s.%x", labels.Pod.UID, sum[:6])
}

func podOf(containerID string) types.UID {
	uid, _, _ := strings.Cut(containerID, ".")
	return types.UID(uid)
}

// Create implements runtime.Containers. It stores the record before any snapshot exists:
// the record then protects the snapshot from collection, which saves a lease and leaks nothing in a crash.
func (r *Runtime) Create(ctx context.Context, spec runtime.ContainerSpec) (string, error) {
	image, err := r.imageDetails(ctx, spec.Image.Handle)
	if err != nil {
		return "", classify(err)
	}
	record := containers.Container{ID: containerID(spec.Labels), Image: spec.Image.Handle, Snapshotter: snapshotter}
	record.SnapshotKey = record.ID
	if record.Labels, err = spec.Labels.Encode(); err != nil {
		return "", err
	}
	log, err := json.Marshal(logs.Log{Path: spec.Log.Path, MaxBytes: spec.Log.MaxBytes, MaxFiles: spec.Log.MaxFiles, Terminal: spec.TTY})
	if err != nil {
		return "", err
	}
	record.Labels[labelLayers], record.Labels[labelKeepLayers], record.Labels[labelLog] = image.layers, image.layers, string(log)
	if spec.Stdin {
		record.Labels[labelStdin] = r.sandboxDir(spec.Labels.Pod.UID).path("stdin-" + spec.Labels.Name)
	}
	if spec.Stdin && spec.StdinOnce {
		record.Labels[labelStdinOnce] = "true"
	}
	oci, err := r.ociSpec(ctx, &record, spec, image)
	if err != nil {
		return "", classify(err)
	}
	return record.ID, r.store(ctx, record, oci)
}

func (r *Runtime) store(ctx context.Context, record containers.Container, spec *specs.Spec) (err error) {
	record.Runtime.Name = shim
	if record.Runtime.Options, err = typeurl.MarshalAny(&options.Options{SystemdCgroup: r.options.SystemdCgroups}); err != nil {
		return err
	}
	if record.Spec, err = typeurl.MarshalAny(spec); err != nil {
		return err
	}
	_, err = r.client.ContainerService().Create(ctx, record)
	// Its event may come later than the next Inspect, and a call that failed may have worked.
	r.roster.Add(podOf(record.ID), record.ID)
	return classify(err)
}

// logOf gives a Log without a path for a damaged label, which the keeper passes over.
func logOf(record containers.Container) (log logs.Log) {
	_ = json.Unmarshal([]byte(record.Labels[labelLog]), &log)
	log.Container = record.ID
	return log
}

// Start implements runtime.Containers.
func (r *Runtime) Start(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil || record.Labels[labelStarted] != "" || record.Labels[labelExit] != "" {
		return classify(err)
	}
	started, err := r.startTask(ctx, record)
	// The shim reports what runc refuses only as text. Any other failure is the node's, and worth a retry.
	if err != nil && ctx.Err() == nil && strings.Contains(err.Error(), "OCI runtime") {
		if err := r.storeExit(ctx, id, runtime.FailedStart(native(err).Error(), time.Now())); err != nil {
			return err
		}
		return r.endTask(ctx, record)
	}
	if err != nil {
		return classify(err)
	}
	return r.setLabel(ctx, id, labelStarted, started.UTC().Format(time.RFC3339Nano))
}

func (r *Runtime) startTask(ctx context.Context, record containers.Container) (time.Time, error) {
	process, err := r.process(ctx, record.ID, "")
	switch {
	case isNotFound(err):
		// A containerd that is killed while it creates a task comes back with an empty shim in that task's place.
		if err = r.createTask(ctx, record); errdefs.IsAlreadyExists(native(err)) && r.deleteTask(ctx, record.ID) == nil {
			err = r.createTask(ctx, record)
		}
	case err == nil && process.Status != task.Status_CREATED:
		return record.CreatedAt, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	started := time.Now()
	_, err = r.client.TaskService().Start(ctx, &tasks.StartRequest{ContainerID: record.ID})
	return started, err
}

func (r *Runtime) createTask(ctx context.Context, record containers.Container) error {
	snapshots := r.client.SnapshotService(snapshotter)
	mounts, err := snapshots.Prepare(ctx, record.SnapshotKey, record.Labels[labelLayers])
	if errdefs.IsAlreadyExists(err) {
		mounts, err = snapshots.Mounts(ctx, record.SnapshotKey)
	}
	if err != nil {
		return err
	}
	log, stdin := logOf(record), record.Labels[labelStdin]
	if err := log.CreateSpool(); err != nil {
		return err
	}
	r.logs.Keep(log)
	stdout, stderr := outputNames(log)
	// The shim holds both ends of this pipe, so the container's input stays open.
	if stdin != "" {
		if err := unix.Mkfifo(stdin, 0o600); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	_, err = r.client.TaskService().Create(ctx, &tasks.CreateTaskRequest{
		ContainerID: record.ID, Rootfs: mount.ToProto(mounts), Stdin: stdin, Stdout: stdout, Stderr: stderr, Terminal: log.Terminal,
	})
	return err
}

// outputNames have the shim write the output itself, so it is kept and never blocks while the agent is down.
// They spell one file in two ways: given one name, the shim closes the file when stdout ends, and loses the rest of stderr.
func outputNames(log logs.Log) (stdout, stderr string) {
	spool := log.Spool()
	// The shim parses the first name as a URL, which a "%" in a plain path can break. For a terminal it takes nothing else.
	if _, err := url.Parse(spool); err != nil && !log.Terminal {
		spool = (&url.URL{Scheme: "file", Path: spool}).String()
		return spool, spool
	}
	return spool, "/." + spool
}

// Release implements runtime.Containers. The shim ends with the last of its containers.
func (r *Runtime) Release(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil {
		return ignoreNotFound(err)
	}
	container, err := r.inspectContainer(ctx, record)
	if err != nil || !container.Unreleased {
		return ignoreNotFound(err)
	}
	if err := r.storeExit(ctx, id, container.Exit); err != nil {
		return err
	}
	return r.endTask(ctx, record)
}

// endTask finishes the log after the shim has let go, as only then has all output reached the spool.
func (r *Runtime) endTask(ctx context.Context, record containers.Container) error {
	if err := r.deleteTask(ctx, record.ID); err != nil {
		return err
	}
	r.logs.Finish(logOf(record))
	return nil
}

// Remove implements runtime.Containers.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if isNotFound(err) {
		r.abandonLogs(r.logs.Kept(id), nil)
	}
	if err != nil {
		return ignoreNotFound(err)
	}
	if err := r.endTask(ctx, record); err != nil {
		return err
	}
	if record.Labels[labelStarted] == "" {
		// A runc that was cut off while it created the container leaves its cgroup.
		cgroup.RemoveIfEmpty(r.cgroupDir(id))
	}
	if err := ignoreNotFound(r.client.SnapshotService(snapshotter).Remove(ctx, id)); err != nil {
		return err
	}
	return r.deleteRecord(ctx, id)
}

// abandonLogs frees the logs of containers that something other than Berth has removed.
func (r *Runtime) abandonLogs(kept []logs.Log, present []containers.Container) {
	for _, log := range kept {
		if !slices.ContainsFunc(present, func(record containers.Container) bool { return record.ID == log.Container }) {
			r.logs.Abandon(log)
		}
	}
}

func (r *Runtime) deleteRecord(ctx context.Context, id string) error {
	mark := r.roster.Mark()
	if err := ignoreNotFound(r.client.ContainerService().Delete(ctx, id)); err != nil {
		return err
	}
	r.roster.Drop(podOf(id), id, mark)
	return nil
}

// deleteTask fails for a running task. The shim itself ends one that was never started.
func (r *Runtime) deleteTask(ctx context.Context, id string) error {
	_, err := r.client.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	if ignoreNotFound(err) == nil {
		return nil
	}
	// If containerd was killed while it started the task, the process may run although the shim holds that it never began.
	if process, _ := r.process(ctx, id, ""); process.GetStatus() == task.Status_CREATED {
		if err := r.killTask(ctx, id); err != nil {
			return err
		}
		_, err = r.client.TaskService().Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	}
	return ignoreNotFound(err)
}

// killTask returns when the task has exited.
func (r *Runtime) killTask(ctx context.Context, id string) error {
	if err := r.Signal(ctx, id, unix.SIGKILL); err != nil {
		return err
	}
	_, err := r.client.TaskService().Wait(ctx, &tasks.WaitRequest{ContainerID: id})
	return ignoreNotFound(err)
}

func (r *Runtime) storeExit(ctx context.Context, id string, exit runtime.Exit) error {
	raw, err := json.Marshal(exit)
	if err != nil {
		return err
	}
	return r.setLabel(ctx, id, labelExit, string(raw))
}

func (r *Runtime) setLabel(ctx context.Context, id, key, value string) error {
	_, err := r.client.ContainerService().Update(ctx, containers.Container{ID: id, Labels: map[string]string{key: value}}, "labels."+key)
	return classify(err)
}
