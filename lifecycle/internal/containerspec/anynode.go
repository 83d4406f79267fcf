package containerspec

import (
	"fmt"

	"github.com/moby/sys/capability"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/node"
)

// RefusalsOnAnyNode are the Refusals of a node that has every power, each beginning with its field.
func RefusalsOnAnyNode(pod *v1.Pod) (refusals []string) {
	mighty := Node{Powers: node.Powers{AppArmor: true}}
	for _, known := range capability.ListKnown() {
		mighty.Capabilities = append(mighty.Capabilities, spell([]v1.Capability{v1.Capability(known.String())})...)
	}
	// Each part is judged alone, which tells its field.
	judge := func(field string, sysctls []v1.Sysctl, containers ...v1.Container) {
		part := v1.PodSpec{HostNetwork: pod.Spec.HostNetwork, HostIPC: pod.Spec.HostIPC, SecurityContext: &v1.PodSecurityContext{Sysctls: sysctls}, Containers: containers}
		for _, refusal := range mighty.Refusals(&v1.Pod{Spec: part}) {
			refusals = append(refusals, field+": "+refusal)
		}
	}
	for i, sysctl := range pod.Spec.SecurityContext.Sysctls {
		judge(fmt.Sprintf("spec.securityContext.sysctls[%d]", i), []v1.Sysctl{sysctl})
	}
	for i, container := range pod.Spec.InitContainers {
		judge(fmt.Sprintf("spec.initContainers[%d].securityContext.capabilities", i), nil, container)
	}
	for i, container := range pod.Spec.Containers {
		judge(fmt.Sprintf("spec.containers[%d].securityContext.capabilities", i), nil, container)
	}
	return refusals
}
