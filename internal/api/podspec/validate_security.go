package podspec

import (
	"regexp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"berth/internal/api/apifield"
)

var sysctlName = regexp.MustCompile(`^[a-z0-9]([-_a-z0-9]*[a-z0-9])?([./][a-z0-9]([-_a-z0-9]*[a-z0-9])?)*$`)

// IsPrivileged reports whether the container asks for all of root's powers.
func IsPrivileged(container *v1.Container) bool {
	return container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)
}

func (c *checker) podSecurity(at *field.Path, spec *v1.PodSpec) {
	c.ForbidIf(spec.HostPID && ptr.Deref(spec.ShareProcessNamespace, false), at.Child("shareProcessNamespace"), "may not be true when hostPID is true")
	security := spec.SecurityContext
	at = at.Child("securityContext")
	c.id(at.Child("runAsUser"), security.RunAsUser)
	c.id(at.Child("runAsGroup"), security.RunAsGroup)
	c.id(at.Child("fsGroup"), security.FSGroup)
	for i := range security.SupplementalGroups {
		c.id(at.Child("supplementalGroups").Index(i), &security.SupplementalGroups[i])
	}
	apifield.OneOfIfSet(c, at.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy, v1.FSGroupChangeAlways, v1.FSGroupChangeOnRootMismatch)
	apifield.OneOfIfSet(c, at.Child("supplementalGroupsPolicy"), security.SupplementalGroupsPolicy, v1.SupplementalGroupsPolicyMerge, v1.SupplementalGroupsPolicyStrict)
	c.profiles(at, security.SeccompProfile, security.AppArmorProfile)
	names := sets.New[string]()
	for i, sysctl := range security.Sysctls {
		at := at.Child("sysctls").Index(i).Child("name")
		c.Unique(at, sysctl.Name, names)
		if !sysctlName.MatchString(sysctl.Name) {
			apifield.Invalid(c, at, sysctl.Name, "must be a sysctl name, such as net.ipv4.tcp_syncookies")
		}
	}
}

func (c *checker) userNamespace(at *field.Path, spec *v1.PodSpec) {
	ownUsers := !ptr.Deref(spec.HostUsers, true)
	const needsHostUsers = "may not be set when hostUsers is false"
	c.ForbidIf(ownUsers && spec.HostNetwork, at.Child("hostNetwork"), needsHostUsers)
	c.ForbidIf(ownUsers && spec.HostPID, at.Child("hostPID"), needsHostUsers)
	c.ForbidIf(ownUsers && spec.HostIPC, at.Child("hostIPC"), needsHostUsers)
	for at, container := range containersAt(at, spec) {
		unmasked := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.ProcMount, "") == v1.UnmaskedProcMount
		c.ForbidIf(unmasked && !ownUsers, at.Child("securityContext", "procMount"), "Unmasked needs hostUsers: false")
	}
}

func (c *checker) containerSecurity(at *field.Path, security *v1.SecurityContext) {
	if security == nil {
		return
	}
	c.id(at.Child("runAsUser"), security.RunAsUser)
	c.id(at.Child("runAsGroup"), security.RunAsGroup)
	c.profiles(at, security.SeccompProfile, security.AppArmorProfile)
	apifield.OneOfIfSet(c, at.Child("procMount"), security.ProcMount, v1.DefaultProcMount, v1.UnmaskedProcMount)
	c.ForbidIf(ptr.Deref(security.Privileged, false) && !ptr.Deref(security.AllowPrivilegeEscalation, true),
		at.Child("allowPrivilegeEscalation"), "may not be false when privileged is true")
}

func (c *checker) id(at *field.Path, id *int64) {
	if id != nil {
		apifield.Invalid(c, at, *id, validation.IsValidUserID(*id)...)
	}
}

func (c *checker) profiles(at *field.Path, seccomp *v1.SeccompProfile, appArmor *v1.AppArmorProfile) {
	if seccomp != nil {
		c.profile(at.Child("seccompProfile"), string(seccomp.Type), seccomp.LocalhostProfile, descendingPath)
	}
	if appArmor != nil {
		c.profile(at.Child("appArmorProfile"), string(appArmor.Type), appArmor.LocalhostProfile, isOneWord)
	}
}

func (c *checker) profile(at *field.Path, kind string, localName *string, format func(string) []string) {
	apifield.OneOf(c, at.Child("type"), kind, "Localhost", "RuntimeDefault", "Unconfined")
	if kind == "Localhost" {
		c.Named(at.Child("localhostProfile"), ptr.Deref(localName, ""), format)
	} else {
		c.ForbidIf(localName != nil, at.Child("localhostProfile"), "may only be set when type is Localhost")
	}
}
