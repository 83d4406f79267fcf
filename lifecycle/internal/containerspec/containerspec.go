// Package containerspec turns a pod's spec into what the runtime applies: security context, resources and labels.
package containerspec

import (
	"cmp"
	"fmt"
	"path/filepath"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"berth/internal/agent/host/cdi"
	"berth/internal/agent/host/node"
	"berth/internal/agent/volume"
	"berth/internal/api/podspec"
)

// Node is what the node can give.
type Node struct {
	node.Powers
	Policy
	SELinux, Docker bool
	// SeccompDir holds the profiles that pods name.
	SeccompDir string
	// MemoryBytes is the machine's capacity.
	MemoryBytes int64
}

// Policy is what the agent's settings allow pods.
type Policy struct {
	// MaxPIDs limits each pod. Zero means no limit.
	MaxPIDs int64
	// UnsafeSysctls are names, or prefixes that end in *.
	UnsafeSysctls []string
	// SeccompDefault confines the containers that name no profile.
	SeccompDefault bool
	Devices        cdi.Specs
}

// NewNode looks at this machine.
func NewNode(layout volume.Layout, memoryBytes int64, policy Policy) Node {
	return Node{
		Powers:      node.FindPowers(),
		Policy:      policy,
		SELinux:     layout.SELinuxLabel != "",
		SeccompDir:  filepath.Join(layout.Root, "seccomp"),
		MemoryBytes: memoryBytes,
	}
}

// Refusals lists what the pod needs and the node cannot give.
func (n Node) Refusals(pod *v1.Pod) []string {
	refusals := n.sysctlRefusals(pod)
	for container := range podspec.Containers(&pod.Spec) {
		if _, err := n.capabilities(container); err != nil {
			refusals = append(refusals, fmt.Sprintf("container %s: %v", container.Name, err))
		}
		if err := n.CheckLimits(pod, container); err != nil {
			refusals = append(refusals, fmt.Sprintf("container %s: %v", container.Name, err))
		}
		if n.addsImagesGroups(pod, container) {
			refusals = append(refusals, fmt.Sprintf("container %s: on Docker, supplementalGroupsPolicy: Strict needs runAsGroup; set it", container.Name))
		}
		if n.lacksAppArmor(pod, container) {
			refusals = append(refusals, fmt.Sprintf("container %s asks for an AppArmor profile, and AppArmor is not enabled on this node", container.Name))
		}
	}
	return refusals
}

// RefusalReason is the one in the status of a pod that is refused: the kubelet's, where that has one.
func (n Node) RefusalReason(pod *v1.Pod) string {
	if pod.Spec.OS != nil && pod.Spec.OS.Name != v1.Linux {
		return podspec.ReasonOSNotSupported
	}
	if len(n.sysctlRefusals(pod)) > 0 {
		return podspec.ReasonSysctlForbidden
	}
	for container := range podspec.Containers(&pod.Spec) {
		if n.lacksAppArmor(pod, container) {
			return podspec.ReasonAppArmor
		}
		if n.addsImagesGroups(pod, container) {
			return podspec.ReasonGroupsPolicy
		}
	}
	return podspec.ReasonUnsupported
}

// addsImagesGroups holds for a container that must not have them, and would.
func (n Node) addsImagesGroups(pod *v1.Pod, container *v1.Container) bool {
	shared, own := pod.Spec.SecurityContext, ptr.Deref(container.SecurityContext, v1.SecurityContext{})
	return n.Docker && ptr.Deref(shared.SupplementalGroupsPolicy, "") == v1.SupplementalGroupsPolicyStrict && cmp.Or(own.RunAsGroup, shared.RunAsGroup) == nil
}

func (n Node) lacksAppArmor(pod *v1.Pod, container *v1.Container) bool {
	profile := appArmorProfile(pod, container)
	return profile != nil && profile.Type != v1.AppArmorProfileTypeUnconfined && !n.AppArmor
}
