package runtime

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/internal/api/podspec"
)

// PullRequest names an image to fetch.
type PullRequest struct {
	Reference string
	// Login is zero for an anonymous pull.
	Login Login
	// Progress, if set, is called often and must not block.
	Progress func(Progress)
}

// Login is an account at a registry.
type Login struct {
	Username, Password, IdentityToken string
}

// Progress counts the bytes of a pull. Total grows as further layers begin.
type Progress struct {
	Done, Total int64
}

// Image is an image on the node.
type Image struct {
	// Handle is what the runtime needs to create a container from this image.
	Handle string
	// ID names the contents, for a pod's status.
	ID string
	// Digest is the runtime's own for the contents. Unlike ID, it is the same under each of the image's names.
	Digest string
	// User and StopSignal are the image's USER and STOPSIGNAL, or "".
	User, StopSignal string
	// Volumes are its VOLUME folders, as VolumePaths gives them.
	Volumes []string
	// RuntimeMountsVolumes means that the runtime puts storage of its own on each of them, even within a Mount, unless a Mount has that very path.
	RuntimeMountsVolumes bool
}

// DockerImage is an image in the machine's Docker, which need not be the node's runtime.
type DockerImage struct {
	// ID is Docker's own.
	ID string
	// Built means that it was made on this machine, and has neither come from a registry nor gone to one.
	Built bool
}

// VolumePaths cleans and sorts the folders that an image declares. It leaves out the root and the kernel's file systems, which hold no data.
func VolumePaths(declared map[string]struct{}) []string {
	var paths []string
	for name := range declared {
		cleaned := path.Join("/", name)
		top, _, _ := strings.Cut(cleaned[1:], "/")
		if !slices.Contains([]string{"", "dev", "proc", "sys"}, top) {
			paths = append(paths, cleaned)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// ImagePath is where a path leads in an image. Nothing need be there.
type ImagePath struct {
	Path string
	// IsFile means that something other than a folder is.
	IsFile bool
}

// VolumeRequest asks for a copy of a VOLUME folder.
type VolumeRequest struct {
	// Pod must have no other such request under way. What a crash leaves goes with its sandbox.
	Pod   types.UID
	Image Image
	// Previous may name an exited container. If the runtime holds its data for the path, that is copied in place of the image's.
	Previous string
	Path     string
	// To is an empty folder of the node. It stays so if the image has no folder at the path.
	To string
}

// ImageMountRequest asks for an image's files as a volume.
type ImageMountRequest struct {
	Pod PodLabels
	// Volume is its name within the pod.
	Volume string
	// Find is called only if the pod does not have the files yet.
	Find func(context.Context) (Image, error)
	// CopyTo is a folder of the node that does not exist yet, for a runtime that can only copy. The caller removes it.
	CopyTo string
}

// StoredImage is an entry in the list of the node's images.
type StoredImage struct {
	// Digest is that of its Image.
	Digest string
	// Names are full references, by tag and by digest, in no particular order. One may come twice.
	Names []string
	// Bytes is the runtime's own measure, which may be of the packed or of the unpacked layers.
	Bytes int64
}

// SandboxSpec describes a sandbox to create.
type SandboxSpec struct {
	Labels PodLabels
	// Hostname is ignored on the host network, where the pod shares the node's.
	Hostname string
	// Sysctls have dotted names, and must belong to namespaces that the pod does not share with the node.
	Sysctls map[string]string
	Cgroup  PodCgroup
	// SELinux is nil unless the pod or one of its containers has seLinuxOptions.
	SELinux *SELinux
}

// PodCgroup holds all of a pod's containers, within the cgroup of its QoS class.
type PodCgroup struct {
	UID   types.UID
	Class v1.PodQOSClass
	// Resources have no OOMScoreAdjust.
	Resources Resources
}

// Cgroups say where a back end puts the pods.
type Cgroups struct {
	// Root is the cgroup that holds them all. Under systemd it is the slice of that name.
	Root string
	// Limits are for all pods together. One that is zero stays as it is.
	Limits Resources
}

// ResizeRequest changes the limits of a pod and of some of its running containers.
type ResizeRequest struct {
	Cgroup PodCgroup
	// Containers are by ID. They keep their OOMScoreAdjust.
	Containers map[string]Resources
}

// Sandbox is an observed sandbox.
type Sandbox struct {
	// ID differs each time a pod's sandbox is made.
	ID string
	// Labels are empty if they are lost. Such a sandbox is not Ready.
	Labels PodLabels
	// Ready is false for one that is half made or has died. It can only be removed.
	Ready bool
	// NetNS is the path of the network namespace while the sandbox is ready and has its own.
	NetNS string
}

// ContainerSpec describes a container to create.
type ContainerSpec struct {
	Labels  ContainerLabels
	Sandbox Sandbox
	// Cgroup is made if it is missing, and its limits are raised to these, but not lowered.
	Cgroup PodCgroup
	Image  Image
	// Target is a running container whose processes this one sees, or nil. It counts only with PIDsOfContainer.
	Target *Container
	// Command replaces the image's entry point and drops its arguments. Args replaces its arguments.
	Command, Args []string
	// Env holds NAME=value entries that are laid over the image's.
	Env        []string
	WorkingDir string
	// Stdin keeps the container's input open, with StdinOnce only until the first attached input ends. TTY gives it a terminal.
	Stdin, StdinOnce, TTY bool
	Mounts                []Mount
	// Devices may be opened, besides the usual ones.
	Devices   []Device
	CDI       CDI
	Log       Log
	Resources Resources
	Security  Security
}

// Mount binds a path of the node into a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
	// Propagation is "", PropagateIn or PropagateBothWays.
	Propagation string
}

// How mounts below a Mount spread, in the kernel's words.
const (
	PropagateIn       = "rslave"
	PropagateBothWays = "rshared"
)

// Log says how a container's output is kept.
type Log struct {
	// Path is the newest file, with which the names of the rotated ones begin. A runtime with a place of its own makes it a link.
	Path string
	// WorkPath begins the names of any other files, in the same folder.
	WorkPath string
	// MaxBytes is the size of each of at most MaxFiles files.
	MaxBytes int64
	MaxFiles int
}

// CPUPeriod is the span within which a container may use its CPUQuota.
const CPUPeriod = 100 * time.Millisecond

// Resources are the limits of a container or a pod. Zero means none.
type Resources struct {
	// CPUShares are in cgroup v1's unit, where 1024 is one core.
	CPUShares int64
	CPUQuota  time.Duration
	// MemoryBytes includes swap.
	MemoryBytes int64
	// PIDs limit only a pod.
	PIDs           int64
	OOMScoreAdjust int
}

// ResourcesOf converts as the kubelet does.
func ResourcesOf(compute podspec.Compute) Resources {
	const minShares, maxShares, maxMilliCPU = 2, 262144, 1 << 30
	resources := Resources{
		CPUShares:   min(max(min(compute.CPURequest, maxMilliCPU)*1024/1000, minShares), maxShares),
		MemoryBytes: compute.MemoryLimit,
	}
	if limit := min(compute.CPULimit, maxMilliCPU); limit > 0 {
		resources.CPUQuota = max(CPUPeriod/1000*time.Duration(limit), time.Millisecond)
	}
	return resources
}

// Security confines a container. Its zero value is the image's user with no capability and no profile.
type Security struct {
	// User is USER or USER:GROUP, by name or number, in place of the image's.
	User   string
	Groups []int64
	// OnlyGroups leaves out those that the image gives the user.
	OnlyGroups bool
	// UnmaskedProc is for a pod with a UserNamespace.
	UnmaskedProc bool
	// Capabilities is the whole set, named as in CAP_CHOWN.
	Capabilities []string
	// Privileged gives all devices and overrides the profiles. Capabilities must then be all that the node has.
	Privileged      bool
	NoNewPrivileges bool
	ReadOnlyRoot    bool
	Seccomp         Profile
	AppArmor        Profile
	// SELinux is nil for the label that the runtime gives the pod's containers.
	SELinux *SELinux
}

// SELinux is a label. A part that is "" is the policy's default.
type SELinux struct {
	User, Role, Type, Level string
}

// Options lists the parts as Docker and the SELinux library take them.
func (s SELinux) Options() (options []string) {
	for _, option := range []string{"user:" + s.User, "role:" + s.Role, "type:" + s.Type, "level:" + s.Level} {
		if !strings.HasSuffix(option, ":") {
			options = append(options, option)
		}
	}
	return options
}

// Profile selects a seccomp or AppArmor profile. Its zero value is unconfined.
type Profile struct {
	RuntimeDefault bool
	// Custom is a seccomp profile's JSON, or the name of a loaded AppArmor profile.
	Custom string
}

// ExecRequest describes a command to run in a container.
type ExecRequest struct {
	Command []string
	// Stdin may be nil. Exec can return while a read of it is pending.
	Stdin io.Reader
	// With a TTY, all output goes to Stdout.
	Stdout, Stderr io.Writer
	TTY            bool
	Resize         <-chan TerminalSize
	// Periodic marks a command that may be killed again and again, and must leave no zombies. It gets SIGINT before SIGKILL.
	Periodic bool
}

// AttachRequest holds the caller's ends of a container's streams.
type AttachRequest struct {
	// Stdin may be nil, and is ignored for a container without input. Attach can return while a read of it is pending.
	Stdin io.Reader
	// All of a terminal's output goes to Stdout.
	Stdout, Stderr io.Writer
	Resize         <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct {
	Width, Height uint16
}

// LogTimeFormat is RFC 3339 at a fixed width, so that times sort as text.
const LogTimeFormat = "2006-01-02T15:04:05.000000000Z07:00"

// LogRequest selects output.
type LogRequest struct {
	// Follow goes on until the container has exited and been released.
	Follow bool
	// Tail, if set, starts that many lines before the end.
	Tail  *int
	Since time.Time
	// Timestamps puts the time, in LogTimeFormat, before each line.
	Timestamps bool
}
