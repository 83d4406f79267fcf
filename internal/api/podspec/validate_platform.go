package podspec

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

// platform checks the combinations of operating system, namespaces and security settings that cannot work.
func (c *checker) platform(at *field.Path, spec *v1.PodSpec) {
	apifield.OneOfIfSet(c, at.Child("securityContext", "seLinuxChangePolicy"), spec.SecurityContext.SELinuxChangePolicy,
		v1.SELinuxChangePolicyRecursive, v1.SELinuxChangePolicyMountOption)
	for i, sysctl := range spec.SecurityContext.Sysctls {
		at := at.Child("securityContext", "sysctls").Index(i).Child("name")
		namespace := NamespaceOfSysctl(DottedSysctl(sysctl.Name))
		apifield.InvalidIf(c, spec.HostNetwork && namespace == SysctlOfNetwork, at, sysctl.Name, "would change the node, as hostNetwork is true")
		apifield.InvalidIf(c, spec.HostIPC && namespace == SysctlOfIPC, at, sysctl.Name, "would change the node, as hostIPC is true")
	}
	system := ptr.Deref(spec.OS, v1.PodOS{}).Name
	fitsSystem(c, at.Child("securityContext"), spec.SecurityContext, system)
	c.ForbidIf(system == v1.Windows && spec.HostPID, at.Child("hostPID"), "is for Linux only")
	c.ForbidIf(system == v1.Windows && spec.HostIPC, at.Child("hostIPC"), "is for Linux only")
	for at, container := range containersAt(at, spec) {
		security := container.SecurityContext
		at := at.Child("securityContext")
		if security == nil {
			continue
		}
		fitsSystem(c, at, security, system)
		c.ForbidIf(security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") && !ptr.Deref(security.AllowPrivilegeEscalation, true),
			at.Child("allowPrivilegeEscalation"), "may not be false when CAP_SYS_ADMIN is added")
	}
}

// fitsSystem checks a security context, of which all but two fields are for Linux.
func fitsSystem[Context v1.PodSecurityContext | v1.SecurityContext](c *checker, at *field.Path, context *Context, system v1.OSName) {
	for member, value := range reflect.ValueOf(*context).Fields() {
		name := jsonName(member)
		needs := v1.Linux
		if name == "windowsOptions" {
			needs = v1.Windows
		}
		c.ForbidIf(system != "" && system != needs && name != "runAsNonRoot" && !value.IsZero(), at.Child(name), "needs os.name "+string(needs))
	}
}

// annotations checks those that Kubernetes gives a meaning on a pod.
func (c *checker) annotations(at *field.Path, annotations map[string]string, spec *v1.PodSpec) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		at := at.Key(key)
		value := annotations[key]
		switch container, isAppArmor := strings.CutPrefix(key, v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix); {
		case isAppArmor:
			apifield.InvalidIf(c, Container(spec, container) == nil, at, container, "no container has this name")
			apifield.InvalidIf(c, value != "" && AnnotatedAppArmor(annotations, container) == nil, at, value, "must be runtime/default, unconfined or localhost/PROFILE")
		case key == v1.MirrorPodAnnotationKey:
			apifield.InvalidIf(c, spec.NodeName == "", at, value, "a mirror pod needs spec.nodeName")
		case key == v1.PodDeletionCost:
			cost, err := strconv.ParseInt(value, 10, 32)
			apifield.InvalidIf(c, err != nil || strconv.FormatInt(cost, 10) != value, at, value, "must be a 32-bit integer without a plus or leading zeros")
		}
	}
}

// AnnotatedAppArmor reads the annotation that came before the appArmorProfile field, or returns nil.
func AnnotatedAppArmor(annotations map[string]string, container string) *v1.AppArmorProfile {
	annotation := annotations[v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+container]
	switch name, local := strings.CutPrefix(annotation, v1.DeprecatedAppArmorBetaProfileNamePrefix); {
	case local && name != "":
		return &v1.AppArmorProfile{Type: v1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
	case annotation == v1.DeprecatedAppArmorBetaProfileRuntimeDefault:
		return &v1.AppArmorProfile{Type: v1.AppArmorProfileTypeRuntimeDefault}
	case annotation == v1.DeprecatedAppArmorBetaProfileNameUnconfined:
		return &v1.AppArmorProfile{Type: v1.AppArmorProfileTypeUnconfined}
	}
	return nil
}
