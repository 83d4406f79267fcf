package containerd

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/cgroup"
	"berth/internal/helper/logs"
	"berth/runtime"
)

// What Start needs is stored with the container, so that another run of the agent can start it.
const (
	labelLayers = "io.berth.run.layers"
	labelLog    = "io.berth.run.log"
	labelStdin  = "io.berth.run.stdin"
	labelUser   = "io.berth.run.user"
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

// Create implements runtime.Runtime. It stores the record before any snapshot exists:
// the record then protects the snapshot from collection, which saves a lease and leaks nothing in a crash.
func (r *Runtime) Create(ctx context.Context, spec runtime.ContainerSpec) (string, error) {
	spec = spec.WithCDI()
	image, err := r.detailsOf(ctx, spec.Image)
	if err != nil {
		return "", err
	}
	if err := r.cgroups.Raise(ctx, spec.Cgroup); err != nil {
		return "", err
	}
	record := containers.Container{ID: containerID(spec.Labels), Image: spec.Image.Handle, Snapshotter: snapshotter}
	record.SnapshotKey = record.ID
	record.Labels, err = spec.Labels.Encode()
	if err != nil {
		return "", err
	}
	log, err := json.Marshal(logs.Log{Path: spec.Log.Path, WorkPath: spec.Log.WorkPath, MaxBytes: spec.Log.MaxBytes, MaxFiles: spec.Log.MaxFiles, Terminal: spec.TTY})
	if err != nil {
		return "", fmt.Errorf("encoding the log's settings: %w", err)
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
	record.Labels[labelUser] = encodeUser(oci.Process.User)
	return record.ID, r.store(ctx, record, oci)
}

func (r *Runtime) store(ctx context.Context, record containers.Container, spec *specs.Spec) (err error) {
	pod, _ := runtime.DecodePodLabels(record.Labels)
	program, err := r.programOf(pod.RuntimeHandler)
	if err != nil {
		return err
	}
	root := placement{UIDMappings: spec.Linux.UIDMappings}.root()
	record.Runtime.Name = shim
	record.Runtime.Options, err = typeurl.MarshalAny(&options.Options{SystemdCgroup: r.options.SystemdCgroups, BinaryName: program, IoUid: root, IoGid: root})
	if err != nil {
		return fmt.Errorf("encoding the shim's options: %w", err)
	}
	record.Spec, err = typeurl.MarshalAny(spec)
	if err != nil {
		return fmt.Errorf("encoding the OCI spec: %w", err)
	}
	_, err = r.client.ContainerService().Create(ctx, record)
	// Its event may come later than the next Inspect, and a call that failed may have worked.
	r.index.Add(podOf(record.ID), record.ID)
	return classify(err)
}

func (r *Runtime) storedSpec(ctx context.Context, id string) (*specs.Spec, error) {
	record, err := r.client.ContainerService().Get(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("reading the container's record: %w", err)
	}
	spec := &specs.Spec{}
	if err := json.Unmarshal(record.Spec.GetValue(), spec); err != nil {
		return nil, fmt.Errorf("reading the container's spec: %w", err)
	}
	return spec, nil
}

// placement is the part of a stored spec that the back end itself acts on.
type placement struct {
	CgroupsPath, MountLabel string
	UIDMappings             []specs.LinuxIDMapping
}

// placementOf is zero for a damaged record, which runc refuses.
func placementOf(record containers.Container) placement {
	var spec struct{ Linux placement }
	_ = json.Unmarshal(record.Spec.GetValue(), &spec)
	return spec.Linux
}

// root is the node's user and group that is root in the container.
func (p placement) root() uint32 {
	if len(p.UIDMappings) == 0 {
		return 0
	}
	return p.UIDMappings[0].HostID
}

// Remove implements runtime.Runtime.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	record, err := r.client.ContainerService().Get(ctx, id)
	if isNotFound(err) {
		r.abandonLogs(ctx, r.options.Helper.Kept(id), nil)
	}
	if err != nil {
		return ignoreNotFound(err)
	}
	if err := r.endTask(ctx, record); err != nil {
		return err
	}
	if record.Labels[labelStarted] == "" && record.Labels[labelExit] == "" {
		r.endForgottenShim(ctx, id)
	}
	if group := cgroupOf(record); record.Labels[labelStarted] == "" && group != "" {
		// A runc that was cut off while it created the container leaves its cgroup.
		cgroup.RemoveIfEmpty(group)
	}
	if err := r.sandboxDir(podOf(id)).unmap(id); err != nil {
		return err
	}
	if err := ignoreNotFound(r.client.SnapshotService(snapshotter).Remove(ctx, id)); err != nil {
		return err
	}
	if err := r.deleteRecord(ctx, id); err != nil {
		return err
	}
	r.collectLayersOf(ctx, record)
	return nil
}

func (r *Runtime) deleteRecord(ctx context.Context, id string) error {
	mark := r.index.Mark()
	if err := ignoreNotFound(r.client.ContainerService().Delete(ctx, id)); err != nil {
		return err
	}
	r.index.Drop(podOf(id), id, mark)
	return nil
}

func (r *Runtime) storeExit(ctx context.Context, id string, exit runtime.Exit) error {
	raw, err := json.Marshal(exit)
	if err != nil {
		return fmt.Errorf("encoding the exit status: %w", err)
	}
	return r.setLabel(ctx, id, labelExit, string(raw))
}

func (r *Runtime) setLabel(ctx context.Context, id, key, value string) error {
	_, err := r.client.ContainerService().Update(ctx, containers.Container{ID: id, Labels: map[string]string{key: value}}, "labels."+key)
	return classify(err)
}
