package containerspec

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/node"
	"berth/internal/api/podspec"
	"berth/runtime"
)

// Security merges the pod's and the container's security contexts. The container's wins.
func (n Node) Security(pod *v1.Pod, container *v1.Container, image runtime.Image) (security runtime.Security, err error) {
	shared := pod.Spec.SecurityContext
	own := ptr.Deref(container.SecurityContext, v1.SecurityContext{})
	security = runtime.Security{
		Groups:          shared.SupplementalGroups,
		Privileged:      podspec.IsPrivileged(container),
		NoNewPrivileges: !ptr.Deref(own.AllowPrivilegeEscalation, true),
		SELinux:         n.seLinux(pod, cmp.Or(own.SELinuxOptions, shared.SELinuxOptions)),
		OnlyGroups:      ptr.Deref(shared.SupplementalGroupsPolicy, "") == v1.SupplementalGroupsPolicyStrict,
		UnmaskedProc:    ptr.Deref(own.ProcMount, "") == v1.UnmaskedProcMount,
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
	if profile == nil {
		return runtime.Profile{RuntimeDefault: n.SeccompDefault}, nil
	}
	if profile.LocalhostProfile == nil {
		return runtime.Profile{RuntimeDefault: profile.Type == v1.SeccompProfileTypeRuntimeDefault}, nil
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

// seLinuxLevel keeps pods apart by two categories that follow from the UID. It is "" on a node without SELinux.
func (n Node) seLinuxLevel(pod *v1.Pod) string {
	const categories = 1024
	if !n.SELinux {
		return ""
	}
	if options := pod.Spec.SecurityContext.SELinuxOptions; options != nil && options.Level != "" {
		return options.Level
	}
	sum := sha256.Sum256([]byte(pod.UID))
	first := binary.BigEndian.Uint32(sum[:4]) % categories
	second := (first + 1 + binary.BigEndian.Uint32(sum[4:8])%(categories-1)) % categories
	return fmt.Sprintf("s0:c%d,c%d", min(first, second), max(first, second))
}

// seLinux is nil on a node without SELinux, where the options mean nothing.
func (n Node) seLinux(pod *v1.Pod, options *v1.SELinuxOptions) *runtime.SELinux {
	if !n.SELinux || options == nil {
		return nil
	}
	return &runtime.SELinux{User: options.User, Role: options.Role, Type: options.Type, Level: cmp.Or(options.Level, n.seLinuxLevel(pod))}
}

// SandboxSELinux gives the sandbox the pod's level if one of its containers is to have that.
func (n Node) SandboxSELinux(pod *v1.Pod) *runtime.SELinux {
	options := pod.Spec.SecurityContext.SELinuxOptions
	for container := range podspec.Containers(&pod.Spec) {
		if container.SecurityContext != nil && container.SecurityContext.SELinuxOptions != nil {
			options = cmp.Or(options, &v1.SELinuxOptions{})
		}
	}
	return n.seLinux(pod, options)
}
