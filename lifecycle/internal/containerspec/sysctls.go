package containerspec

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"berth/internal/api/podspec"
)

func (n Node) sysctlRefusals(pod *v1.Pod) (refusals []string) {
	for _, sysctl := range pod.Spec.SecurityContext.Sysctls {
		name := podspec.DottedSysctl(sysctl.Name)
		switch namespace := podspec.NamespaceOfSysctl(name); {
		case namespace == podspec.SysctlOfNode:
			refusals = append(refusals, "sysctl "+name+" is one for the whole machine; set it on the node")
		case namespace == podspec.SysctlOfNetwork && pod.Spec.HostNetwork, namespace == podspec.SysctlOfIPC && pod.Spec.HostIPC:
			refusals = append(refusals, "sysctl "+name+" would change the node, whose namespace the pod shares")
		case !isSafeSysctl(name) && !n.allowsSysctl(name):
			refusals = append(refusals, "sysctl "+name+" is not among Kubernetes' safe sysctls; add it to the agent's --allowed-unsafe-sysctls")
		}
	}
	return refusals
}

func (n Node) allowsSysctl(name string) bool {
	return slices.ContainsFunc(n.UnsafeSysctls, func(allowed string) bool {
		prefix, isPattern := strings.CutSuffix(podspec.DottedSysctl(allowed), "*")
		return name == prefix || isPattern && strings.HasPrefix(name, prefix)
	})
}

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
		sysctls[podspec.DottedSysctl(sysctl.Name)] = sysctl.Value
	}
	return sysctls
}
