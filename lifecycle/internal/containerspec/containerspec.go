// Package containerspec turns a pod's spec into what the runtime applies: security context, resources and labels.
package containerspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/node"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// Node is what the node can give.
type Node struct {
	node.Powers
	// SeccompDir holds the profiles that pods name.
	SeccompDir  string
	MemoryBytes int64
	// MaxPIDs limits each container. Zero means no limit.
	MaxPIDs int64
}

// NewNode looks at this machine. root is the agent's root folder.
func NewNode(root string, memoryBytes, maxPIDs int64) Node {
	return Node{Powers: node.FindPowers(), SeccompDir: filepath.Join(root, "seccomp"), MemoryBytes: memoryBytes, MaxPIDs: maxPIDs}
}

// Refusals lists what the pod needs and the node cannot give.
func (n Node) Refusals(pod *v1.Pod) []string {
	var refusals []string
	for _, sysctl := range pod.Spec.SecurityContext.Sysctls {
		switch name := dotted(sysctl.Name); {
		case !isSafeSysctl(name):
			refusals = append(refusals, "sysctl "+name+" is not among Kubernetes' safe sysctls; set it on the node")
		case strings.HasPrefix(name, "net.") && pod.Spec.HostNetwork, strings.HasPrefix(name, "kernel.") && pod.Spec.HostIPC:
			refusals = append(refusals, "sysctl "+name+" would change the node, whose namespace the pod shares")
		}
	}
	for container := range podspec.Containers(&pod.Spec) {
		if _, err := n.capabilities(container); err != nil {
			refusals = append(refusals, fmt.Sprintf("container %s: %v", container.Name, err))
		}
		if err := n.CheckLimits(container); err != nil {
			refusals = append(refusals, fmt.Sprintf("container %s: %v", container.Name, err))
		}
		if profile := appArmorProfile(pod, container); profile != nil && profile.Type != v1.AppArmorProfileTypeUnconfined && !n.AppArmor {
			refusals = append(refusals, fmt.Sprintf("container %s asks for an AppArmor profile, and AppArmor is not enabled on this node", container.Name))
		}
	}
	return refusals
}

// CheckLimits fails for a limit that the node cannot enforce, which Docker would drop in silence.
func (n Node) CheckLimits(container *v1.Container) error {
	switch limits := container.Resources.Limits; {
	case !limits.Memory().IsZero() && slices.Contains(n.MissingControllers, "memory"):
		return errors.New("it has a memory limit, and the node has no memory cgroup to enforce that; remove the limit, or " + cgroup.EnableMemoryRemedy)
	case !limits.Cpu().IsZero() && slices.Contains(n.MissingControllers, "cpu"):
		return errors.New("it has a CPU limit, and the node has no CPU cgroup to enforce that; remove the limit, or see berth-agent doctor")
	}
	return nil
}

func dotted(sysctl string) string { return strings.ReplaceAll(sysctl, "/", ".") }

func isSafeSysctl(name string) bool {
	ipv4, isIPv4 := strings.CutPrefix(name, "net.ipv4.")
	return name == "kernel.shm_rmid_forced" || (isIPv4 && slices.Contains([]string{
		"ip_local_port_range", "ip_local_reserved_ports", "ip_unprivileged_port_start", "ping_group_range", "tcp_syncookies",
		"tcp_keepalive_time", "tcp_keepalive_intvl", "tcp_keepalive_probes", "tcp_fin_timeout", "tcp_rmem", "tcp_wmem",
	}, ipv4))
}

// Sysctls adds the defaults of current runtimes: any user may bind a low port, and ping.
func Sysctls(pod *v1.Pod) map[string]string {
	sysctls := map[string]string{}
	if !pod.Spec.HostNetwork {
		sysctls["net.ipv4.ip_unprivileged_port_start"] = "0"
		sysctls["net.ipv4.ping_group_range"] = "0 2147483647"
	}
	for _, sysctl := range pod.Spec.SecurityContext.Sysctls {
		sysctls[dotted(sysctl.Name)] = sysctl.Value
	}
	return sysctls
}

// Resources converts as the kubelet does.
func (n Node) Resources(pod *v1.Pod, container *v1.Container) runtime.Resources {
	const minShares, maxShares, maxMilliCPU = 2, 262144, 1 << 30
	requests := container.Resources.Requests
	limits := container.Resources.Limits
	resources := runtime.Resources{
		CPUShares:      min(max(min(requests.Cpu().MilliValue(), maxMilliCPU)*1024/1000, minShares), maxShares),
		MemoryBytes:    limits.Memory().Value(),
		PIDs:           n.MaxPIDs,
		OOMScoreAdjust: max(n.oomScoreAdjust(pod, requests.Memory().Value()), n.MinOOMScoreAdjust),
	}
	if limit := min(limits.Cpu().MilliValue(), maxMilliCPU); limit > 0 {
		resources.CPUQuota = max(runtime.CPUPeriod/1000*time.Duration(limit), time.Millisecond)
	}
	return resources
}

// oomScoreAdjust has the kernel kill first what has asked for least.
func (n Node) oomScoreAdjust(pod *v1.Pod, memoryRequest int64) int {
	switch class := podspec.QOSClass(&pod.Spec); {
	case class == v1.PodQOSGuaranteed, podspec.Priority(&pod.Spec) > podspec.CriticalPriority:
		return -997
	case class == v1.PodQOSBestEffort:
		return 1000
	}
	return int(min(max(1000-1000*min(memoryRequest, n.MemoryBytes)/max(n.MemoryBytes, 1), 3), 999))
}

// Security merges the pod's and the container's security contexts. The container's wins.
func (n Node) Security(pod *v1.Pod, container *v1.Container, image runtime.Image) (security runtime.Security, err error) {
	shared := pod.Spec.SecurityContext
	own := ptr.Deref(container.SecurityContext, v1.SecurityContext{})
	security = runtime.Security{
		Groups:          shared.SupplementalGroups,
		Privileged:      podspec.IsPrivileged(container),
		NoNewPrivileges: !ptr.Deref(own.AllowPrivilegeEscalation, true),
		ReadOnlyRoot:    ptr.Deref(own.ReadOnlyRootFilesystem, false),
	}
	if shared.FSGroup != nil {
		security.Groups = append(slices.Clone(security.Groups), *shared.FSGroup)
	}
	nonRoot := ptr.Deref(cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), false)
	security.User, err = user(image, cmp.Or(own.RunAsUser, shared.RunAsUser), cmp.Or(own.RunAsGroup, shared.RunAsGroup), nonRoot)
	if err != nil {
		return security, err
	}
	security.Capabilities, err = n.capabilities(container)
	if err != nil {
		return security, err
	}
	security.AppArmor.RuntimeDefault = n.AppArmor
	if profile := appArmorProfile(pod, container); profile != nil {
		security.AppArmor = runtime.Profile{RuntimeDefault: profile.Type == v1.AppArmorProfileTypeRuntimeDefault, Custom: ptr.Deref(profile.LocalhostProfile, "")}
	}
	security.Seccomp, err = n.seccomp(cmp.Or(own.SeccompProfile, shared.SeccompProfile))
	return security, err
}

func user(image runtime.Image, uid, gid *int64, nonRoot bool) (string, error) {
	name, _, _ := strings.Cut(image.User, ":")
	name = cmp.Or(name, "0")
	if uid != nil {
		name = strconv.FormatInt(*uid, 10)
	}
	switch number, err := strconv.ParseUint(name, 10, 32); {
	case nonRoot && err != nil:
		return "", fmt.Errorf("runAsNonRoot is set, and the image's user %q is not a number that could be checked; set runAsUser", name)
	case nonRoot && number == 0:
		return "", errors.New("runAsNonRoot is set, and the container would run as root; set runAsUser")
	case gid != nil:
		return fmt.Sprintf("%s:%d", name, *gid), nil
	case uid != nil:
		return name, nil
	}
	return "", nil
}

// capabilities starts from the runtimes' common default. ALL goes first, then additions, then drops.
func (n Node) capabilities(container *v1.Container) ([]string, error) {
	set := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FSETID", "CAP_FOWNER", "CAP_MKNOD", "CAP_NET_RAW", "CAP_SETGID",
		"CAP_SETUID", "CAP_SETFCAP", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT", "CAP_KILL", "CAP_AUDIT_WRITE",
	}
	var add, drop []string
	if container.SecurityContext != nil && container.SecurityContext.Capabilities != nil {
		add = capabilityNames(container.SecurityContext.Capabilities.Add)
		drop = capabilityNames(container.SecurityContext.Capabilities.Drop)
	}
	if podspec.IsPrivileged(container) {
		return n.Capabilities, nil
	}
	const all = "CAP_ALL"
	if slices.Contains(add, all) {
		set = slices.Clone(n.Capabilities)
	}
	if slices.Contains(drop, all) {
		set = nil
	}
	for _, name := range slices.Concat(add, drop) {
		if name != all && !node.IsCapability(name) {
			return nil, fmt.Errorf("%s is not a Linux capability", name)
		}
	}
	for _, name := range add {
		if name != all && !slices.Contains(n.Capabilities, name) {
			return nil, fmt.Errorf("it adds %s, which the node itself lacks", name)
		}
	}
	set = slices.DeleteFunc(append(set, add...), func(name string) bool { return slices.Contains(drop, name) || !slices.Contains(n.Capabilities, name) })
	slices.Sort(set)
	return slices.Compact(set), nil
}

func capabilityNames(capabilities []v1.Capability) (names []string) {
	for _, capability := range capabilities {
		names = append(names, "CAP_"+strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_"))
	}
	return names
}

// appArmorProfile also reads the annotation that older manifests use.
func appArmorProfile(pod *v1.Pod, container *v1.Container) *v1.AppArmorProfile {
	if container.SecurityContext != nil && container.SecurityContext.AppArmorProfile != nil {
		return container.SecurityContext.AppArmorProfile
	}
	if profile := podspec.AnnotatedAppArmor(pod.Annotations, container.Name); profile != nil {
		return profile
	}
	// A node does not validate the annotation, and a misspelt one must not leave the container less confined.
	if value := pod.Annotations[v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container.Name]; value != "" {
		return &v1.AppArmorProfile{Type: v1.AppArmorProfileTypeLocalhost, LocalhostProfile: &value}
	}
	return pod.Spec.SecurityContext.AppArmorProfile
}

func (n Node) seccomp(profile *v1.SeccompProfile) (runtime.Profile, error) {
	if profile == nil || profile.LocalhostProfile == nil {
		return runtime.Profile{RuntimeDefault: profile != nil && profile.Type == v1.SeccompProfileTypeRuntimeDefault}, nil
	}
	path := filepath.Join(n.SeccompDir, *profile.LocalhostProfile)
	content, err := os.ReadFile(path)
	if err != nil {
		return runtime.Profile{}, fmt.Errorf("seccomp profile: %w", err)
	}
	// The runtimes take a profile without an action as no profile.
	var parsed struct{ DefaultAction string }
	text := strings.TrimPrefix(string(content), "\uFEFF")
	if json.Unmarshal([]byte(text), &parsed) != nil || parsed.DefaultAction == "" {
		return runtime.Profile{}, fmt.Errorf("seccomp profile %s is not JSON with a defaultAction", path)
	}
	return runtime.Profile{Custom: text}, nil
}
