package podspec

import "slices"

// The reasons in the status of a pod that asks for what its node cannot give. All but the first are the kubelet's.
const (
	ReasonUnsupported     = "Unsupported"
	ReasonOSNotSupported  = "PodOSNotSupported"
	ReasonSysctlForbidden = "SysctlForbidden"
	ReasonAppArmor        = "AppArmor"
	ReasonGroupsPolicy    = "SupplementalGroupsPolicyNotSupported"
)

// IsRefusal reports whether a reason is one of those.
func IsRefusal(reason string) bool {
	return slices.Contains([]string{ReasonUnsupported, ReasonOSNotSupported, ReasonSysctlForbidden, ReasonAppArmor, ReasonGroupsPolicy}, reason)
}
