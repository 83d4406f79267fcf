package containerd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/selinux/go-selinux/label"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/nsthread"
	"berth/internal/agent/volume/safefs"
	"berth/internal/statefile"
	"berth/runtime"
)

// sandboxDir is a pod's sandbox: a folder of bind-mounted namespaces, which need no process to stay alive.
type sandboxDir string

type sandboxRecord struct {
	ID     string            `json:"id"`
	Labels map[string]string `json:"labels"`
}

func (s sandboxRecord) pod() runtime.PodLabels {
	labels, _ := runtime.DecodePodLabels(s.Labels)
	return labels
}

func (r *Runtime) sandboxDir(uid types.UID) sandboxDir {
	return sandboxDir(filepath.Join(r.options.SandboxDir, string(uid)))
}

func (d sandboxDir) path(name string) string { return filepath.Join(string(d), name) }
func (d sandboxDir) shm() string             { return d.path("shm") }
func (d sandboxDir) scratchMount() string    { return d.path("image") }

// idLink points at the sandbox's ID. Without the record, nothing else tells its exited containers from those of the sandbox before.
func (d sandboxDir) idLink() string { return d.path("id") }

func (d sandboxDir) record() statefile.File[sandboxRecord] {
	return statefile.File[sandboxRecord]{Path: d.path("sandbox.json")}
}

// namespaces lists those that the sandbox holds. Each file has the name that it has in /proc/PID/ns.
func (d sandboxDir) namespaces(pod runtime.PodLabels) []specs.LinuxNamespace {
	held := []specs.LinuxNamespace{{Type: specs.IPCNamespace, Path: d.path("ipc")}}
	if !pod.HostNetwork {
		held = append(held, specs.LinuxNamespace{Type: specs.UTSNamespace, Path: d.path("uts")}, specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: d.path("net")})
	}
	return held
}

// joinable lists those that the pod's containers join.
func (d sandboxDir) joinable(pod runtime.PodLabels) []specs.LinuxNamespace {
	joined := slices.DeleteFunc(d.namespaces(pod), func(ns specs.LinuxNamespace) bool { return pod.HostIPC && ns.Type == specs.IPCNamespace })
	if pod.PIDMode == runtime.PIDsOfPod {
		joined = append(joined, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: d.path("pid")})
	}
	return joined
}

// CreateSandbox implements runtime.Runtime.
func (r *Runtime) CreateSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	dir := r.sandboxDir(spec.Labels.UID)
	if _, exists, _ := dir.record().Load(); exists {
		return runtime.Sandbox{}, errors.New("the pod already has a sandbox")
	}
	if _, err := r.programOf(spec.Labels.RuntimeHandler); err != nil {
		return runtime.Sandbox{}, err
	}
	if err := r.RemoveSandbox(ctx, spec.Labels.UID); err != nil {
		return runtime.Sandbox{}, err
	}
	labels, err := spec.Labels.Encode()
	if err != nil {
		return runtime.Sandbox{}, err
	}
	record := sandboxRecord{ID: string(spec.Labels.UID) + "." + strings.ToLower(rand.Text()[:8]), Labels: labels}
	// The record comes first, so that a crash leaves nothing without an owner.
	if err := dir.record().Save(record); err != nil {
		return runtime.Sandbox{}, err
	}
	if err := os.Symlink(record.ID, dir.idLink()); err != nil {
		return runtime.Sandbox{}, fmt.Errorf("noting the sandbox's ID: %w", err)
	}
	if err := r.cgroups.Set(ctx, spec.Cgroup); err != nil {
		return runtime.Sandbox{}, err
	}
	var root uint32
	if spec.Labels.UserNamespace {
		root, err = dir.claimIDs()
		if err != nil {
			return runtime.Sandbox{}, err
		}
	}
	if err := dir.mountShm(spec.Labels, root); err != nil {
		return runtime.Sandbox{}, err
	}
	if err := nsthread.Run(func() error { return dir.makeNamespaces(spec, root) }); err != nil {
		return runtime.Sandbox{}, fmt.Errorf("creating namespaces: %w", err)
	}
	if spec.Labels.PIDMode == runtime.PIDsOfPod {
		if err := r.startPIDHolder(ctx, spec, labels, root); err != nil {
			return runtime.Sandbox{}, fmt.Errorf("creating the shared process namespace: %w", classify(err))
		}
	}
	return dir.describe(record.ID, record.pod()), nil
}

func (d sandboxDir) mountShm(pod runtime.PodLabels, root uint32) error {
	if err := os.MkdirAll(d.shm(), 0o700); err != nil {
		return fmt.Errorf("making the sandbox's folder: %w", err)
	}
	// Without categories, it serves the containers that have a level of their own too.
	_, mountLabel, err := seLinuxLabels(pod, runtime.Security{SELinux: &runtime.SELinux{Level: "s0"}})
	if err != nil {
		return err
	}
	options := label.FormatMountLabel(fmt.Sprintf("mode=1777,size=64m,uid=%d,gid=%[1]d", root), mountLabel)
	if err := unix.Mount("shm", d.shm(), "tmpfs", unix.MS_NOEXEC|unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mounting /dev/shm: %w", err)
	}
	return nil
}

func (d sandboxDir) describe(id string, labels runtime.PodLabels) runtime.Sandbox {
	sandbox := runtime.Sandbox{ID: id, Labels: labels, Ready: true}
	held := d.namespaces(labels)
	if labels.PIDMode == runtime.PIDsOfPod {
		held = append(held, specs.LinuxNamespace{Path: d.path("pid")})
	}
	for _, ns := range held {
		var filesystem unix.Statfs_t
		if unix.Statfs(ns.Path, &filesystem) != nil || filesystem.Type != unix.NSFS_MAGIC {
			sandbox.Ready = false
		}
	}
	if sandbox.Ready && !sandbox.Labels.HostNetwork {
		sandbox.NetNS = d.path("net")
	}
	return sandbox
}

// inspectSandbox takes a damaged record for a missing one, so that its pod can still be stopped and removed.
func (r *Runtime) inspectSandbox(uid types.UID) (*runtime.Sandbox, error) {
	dir := r.sandboxDir(uid)
	record, found, err := dir.record().Load()
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	}
	if !found {
		return nil, nil
	}
	sandbox := dir.describe(record.ID, record.pod())
	if !r.options.Owner.Owns(sandbox.Labels) {
		return nil, nil
	}
	return &sandbox, nil
}

// recoverSandbox makes up for a lost record from the labels of a container in the sandbox. The pod would otherwise start anew.
func (r *Runtime) recoverSandbox(ctx context.Context, uid types.UID, containers []runtime.Container) (*runtime.Sandbox, error) {
	dir := r.sandboxDir(uid)
	if _, anotherAgents, _ := dir.record().Load(); anotherAgents {
		return nil, nil
	}
	id, err := os.Readlink(dir.idLink())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading the sandbox's ID: %w", err)
	}
	for _, c := range containers {
		if c.State != runtime.Running && (id == "" || c.Labels.SandboxID != id) {
			continue
		}
		if sandbox := dir.describe(c.Labels.SandboxID, c.Labels.Pod); sandbox.Ready {
			if err := r.checkPIDHolder(ctx, &sandbox); err != nil {
				return nil, classify(err)
			}
			return &sandbox, nil
		}
	}
	if id == "" {
		return nil, nil
	}
	// It can only be removed, and its ID is what frees its address.
	return &runtime.Sandbox{ID: id}, nil
}

func (r *Runtime) sandboxedPods() (map[types.UID]runtime.PodLabels, error) {
	entries, err := os.ReadDir(r.options.SandboxDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing the sandboxes: %w", err)
	}
	pods := map[types.UID]runtime.PodLabels{}
	for _, entry := range entries {
		// One unreadable record must not hide the other pods. Its own pod's Inspect reports it.
		if sandbox, _ := r.inspectSandbox(types.UID(entry.Name())); sandbox != nil {
			pods[sandbox.Labels.UID] = sandbox.Labels
		}
	}
	return pods, nil
}

// RemoveSandbox implements runtime.Runtime.
func (r *Runtime) RemoveSandbox(ctx context.Context, uid types.UID) error {
	if err := r.removePIDHolder(ctx, uid); err != nil {
		return err
	}
	dir := r.sandboxDir(uid)
	// These go last, as they lead to the rest after a crash.
	records := []string{dir.record().Path, dir.idLink(), dir.idsLink()}
	if err := dir.removeMounts(func(name string) bool { return !slices.Contains(records, dir.path(name)) }); err != nil {
		return err
	}
	if err := r.releaseMountedImages(ctx, uid); err != nil {
		return err
	}
	return safefs.RemoveAll(string(dir))
}

// removeMounts removes some of the folder's entries, and what is mounted on them.
func (d sandboxDir) removeMounts(picked func(name string) bool) error {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("listing the sandbox's mounts: %w", err)
	}
	for _, entry := range entries {
		if !picked(entry.Name()) {
			continue
		}
		path := d.path(entry.Name())
		if err := safefs.Unmount(path); err != nil {
			return err
		}
		if err := safefs.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
