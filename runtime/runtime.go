// Package runtime is the contract between the agent and a container runtime.
//
// Every call may be repeated after a crash at any point, and calls for one pod never wait for another pod.
// A runtime shows and touches only what carries its Owner's labels.
package runtime

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/agent/host/diskusage"
)

// The classes of errors. Test for them with errors.Is.
var (
	// ErrUnavailable means that the daemon could not be reached, so the call may or may not have happened.
	ErrUnavailable = errors.New("the container runtime is unavailable")
	// ErrNotFound means that the image, container or hook does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInUse means that a container, whoever made it, still needs the image.
	ErrInUse = errors.New("in use")
)

// The names of the back ends.
const (
	Containerd = "containerd"
	Docker     = "docker"
)

// Runtime is the whole contract, and has no optional part. A new ability is a field of a request or a method here,
// with a clause in test/contract, which every back end must pass.
type Runtime interface {
	// What runs.

	// Name is the scheme of container IDs in a pod's status, such as "containerd".
	Name() string
	// Version is the daemon's.
	Version(ctx context.Context) (string, error)
	// Watch returns once no later change can be missed. From then on it calls changed, which must not
	// block, when a container or sandbox of a pod exits or is removed. The channel receives
	// one error when the stream ends; watch and list again then.
	Watch(ctx context.Context, changed func(types.UID)) (ended <-chan error, err error)
	// Pods lists each pod that has a container or a sandbox.
	Pods(ctx context.Context) ([]PodLabels, error)
	// Inspect returns all that the runtime holds of a pod, which may be nothing.
	Inspect(ctx context.Context, uid types.UID) (Pod, error)

	// The image store.

	// Image finds an image on the node, or returns ErrNotFound.
	Image(ctx context.Context, reference string) (Image, error)
	// ListImages lists the images that have a name, whoever put them there.
	ListImages(ctx context.Context) ([]StoredImage, error)
	// Pull fetches an image, and fails if the registry refuses the login even for one that the node has.
	// A registry on localhost may use plain HTTP.
	Pull(ctx context.Context, request PullRequest) (Image, error)
	// Import loads a Docker or OCI archive, which may be compressed, and returns the names of its images.
	Import(ctx context.Context, archive io.Reader) (references []string, err error)
	// RemoveImage removes the image that a pull of the reference gave, by its ID. It leaves
	// what else the reference may name by now. An image that is gone is a success.
	RemoveImage(ctx context.Context, reference, id string) error
	// ImageDir is a folder on the file system that holds the images.
	ImageDir(ctx context.Context) (string, error)

	// Sandboxes hold the namespaces that a pod's containers share. A pod has at most one.

	// CreateSandbox makes the namespaces, with only the loopback link up.
	CreateSandbox(ctx context.Context, spec SandboxSpec) (Sandbox, error)
	// RemoveSandbox succeeds if there is none.
	RemoveSandbox(ctx context.Context, uid types.UID) error

	// A pod's cgroup comes with its sandbox or its first container.

	// Resize fails, and kills nothing, if a container uses more memory than its new limit.
	Resize(ctx context.Context, request ResizeRequest) error
	// RemoveCgroup is for a pod without a sandbox, whose containers are released. It succeeds if there is none.
	RemoveCgroup(ctx context.Context, uid types.UID) error
	// MemoryOfPods is the working set of all pods together, in bytes.
	MemoryOfPods(ctx context.Context) (int64, error)

	// Containers are single runs: a restart is a new container with the next attempt number.

	// Create fails if the pod already has a container of that name and attempt.
	Create(ctx context.Context, spec ContainerSpec) (id string, err error)
	// Start starts a Created container. If its program cannot be run, the container
	// becomes Exited with ReasonStartError, and Start succeeds.
	Start(ctx context.Context, id string) error
	// Signal signals the container's main process. A container that has exited or is gone is a success.
	Signal(ctx context.Context, id string, signal syscall.Signal) error
	// Release frees what an Exited container still holds, and makes its exit status durable.
	Release(ctx context.Context, id string) error
	// Remove refuses a running container. One that is gone is a success.
	Remove(ctx context.Context, id string) error
	// ResolvePaths follows the symlinks of an image in each of the absolute paths. The pod must have no CopyVolume under way.
	ResolvePaths(ctx context.Context, pod types.UID, image Image, paths []string) ([]ImagePath, error)
	// CopyVolume copies the contents, owner and mode of one of an image's Volumes.
	CopyVolume(ctx context.Context, request VolumeRequest) error
	// MountImage returns a folder of the node with an image's files, which must not be changed. It lasts as long as the pod's sandbox.
	MountImage(ctx context.Context, request ImageMountRequest) (path string, err error)

	// Hooks run commands in a container so that they outlive the agent. Their output is discarded.

	// PrepareHook gives a command its ID without running it. The name is unique within the container.
	PrepareHook(ctx context.Context, containerID, name string, command []string) (hookID string, err error)
	// RunHook starts the prepared command unless that has happened, and waits for its exit code.
	// The end of ctx ends the wait, not the command.
	RunHook(ctx context.Context, containerID, hookID string, command []string) (exitCode int32, err error)

	// Access to a container.

	// Exec runs a command and returns its exit code. The end of ctx kills it, with what it has started.
	Exec(ctx context.Context, containerID string, request ExecRequest) (exitCode int32, err error)
	// Attach joins the streams of a running container's main process, until that has exited and been released or ctx ends.
	Attach(ctx context.Context, containerID string, request AttachRequest) error
	// Logs writes a container's output, with the whole lines of standard output and standard error together.
	Logs(ctx context.Context, containerID string, request LogRequest, to io.Writer) error
	// Written measures what a container has written outside its mounts. It may be slow.
	Written(ctx context.Context, containerID string) (diskusage.Usage, error)

	// The back end itself.

	// Dismantle removes what it has made for all pods. What is still in use stays, and is no error.
	Dismantle(ctx context.Context) error
	// Close ends the connection to the daemon. Containers keep running.
	Close() error
}

// State is where a container is in its one run.
type State string

// The states, in order.
const (
	Created State = "created"
	Running State = "running"
	Exited  State = "exited"
)

// Reasons for an exit, as Kubernetes spells them.
const (
	ReasonCompleted  = "Completed"
	ReasonError      = "Error"
	ReasonOOMKilled  = "OOMKilled"
	ReasonStartError = "StartError"
	// ReasonUnknown is for a container whose end nobody saw, as after a power cut.
	ReasonUnknown = "Unknown"
)

// Container is an observed container.
type Container struct {
	ID     string
	Labels ContainerLabels
	State  State
	// PID is the main process on the node while it is Running.
	PID int
	// StartedAt is set once the container has left Created.
	StartedAt time.Time
	// Exit is set when it has Exited.
	Exit Exit
	// User is whom it starts as. It is nil if the runtime does not tell.
	User *v1.LinuxContainerUser
	// Unreleased marks an Exited container that needs Release.
	Unreleased bool
}

// Exit is how a run ended.
type Exit struct {
	Code    int32     `json:"code"`
	Reason  string    `json:"reason"`
	Message string    `json:"message,omitempty"`
	Time    time.Time `json:"time"`
}

// CodeKilled is the exit code of a process that got SIGKILL.
const CodeKilled = 137

// ExitWithCode describes a process that ended with the given code. outOfMemory means that the kernel has killed
// some process of the container at some time, which explains only an end by SIGKILL.
func ExitWithCode(code int32, outOfMemory bool, at time.Time) Exit {
	switch {
	case code == 0:
		return Exit{Reason: ReasonCompleted, Time: at}
	case outOfMemory && code == CodeKilled:
		return Exit{Code: code, Reason: ReasonOOMKilled, Time: at}
	}
	return Exit{Code: code, Reason: ReasonError, Time: at}
}

// FailedStart describes a container whose program could not be run.
func FailedStart(message string, at time.Time) Exit {
	return Exit{Code: 128, Reason: ReasonStartError, Message: shorten(message), Time: at}
}

// Pod is all that the runtime holds of one pod.
type Pod struct {
	Sandbox *Sandbox
	// Containers are in no particular order.
	Containers []Container
}

// Latest returns the newest run of the named container, or nil.
func (p Pod) Latest(name string) *Container {
	var latest *Container
	for i := range p.Containers {
		if c := &p.Containers[i]; c.Labels.Name == name && (latest == nil || c.Labels.Attempt > latest.Labels.Attempt) {
			latest = c
		}
	}
	return latest
}

// AnyRunning reports whether a container of the pod is running.
func (p Pod) AnyRunning() bool {
	for _, c := range p.Containers {
		if c.State == Running {
			return true
		}
	}
	return false
}
