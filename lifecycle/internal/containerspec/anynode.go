package containerspec

import (
	"fmt"

	"github.com/moby/sys/capability"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/host/node"
)

// RefusalsOnAnyNode are the Refusals of a node that has every capability and AppArmor, and allows some unsafe sysctls, each beginning with its field.
func RefusalsOnAnyNode(pod *v1.Pod, unsafeSysctls []string) (refusals []string) {
	capable := Node{Powers: node.Powers{AppArmor: true}, Policy: Policy{UnsafeSysctls: unsafeSysctls}}
	for _, known := range capability.ListKnown() {
		capable.Capabilities = append(capable.Capabilities, capabilityNames([]v1.Capability{v1.Capability(known.String())})...)
	}
	// Each part is checked alone, which tells its field.
	check := func(field string, sysctls []v1.Sysctl, containers ...v1.Container) {
		part := v1.PodSpec{
			HostNetwork:     pod.Spec.HostNetwork,
			HostIPC:         pod.Spec.HostIPC,
			SecurityContext: &v1.PodSecurityContext{Sysctls: sysctls},
			Containers:      containers,
		}
		for _, refusal := range capable.Refusals(&v1.Pod{Spec: part}) {
			refusals = append(refusals, field+": "+refusal)
		}
	}
	for i, sysctl := range pod.Spec.SecurityContext.Sysctls {
		check(fmt.Sprintf("spec.securityContext.sysctls[%d]", i), []v1.Sysctl{sysctl})
	}
	for i, container := range pod.Spec.InitContainers {
		check(fmt.Sprintf("spec.initContainers[%d].securityContext.capabilities", i), nil, container)
	}
	for i, container := range pod.Spec.Containers {
		check(fmt.Sprintf("spec.containers[%d].securityContext.capabilities", i), nil, container)
	}
	return refusals
}
