package podspec

import (
	"slices"
	"strings"
)

// SysctlNamespace says which of a pod's namespaces has a sysctl of its own.
type SysctlNamespace int

// The namespaces.
const (
	SysctlOfNode SysctlNamespace = iota
	SysctlOfNetwork
	SysctlOfIPC
)

// DottedSysctl spells a name with dots, which a manifest may spell with slashes. Within a part, as in a VLAN's name, the two swap.
func DottedSysctl(name string) string {
	if first := strings.IndexAny(name, "./"); first < 0 || name[first] == '.' {
		return name
	}
	return SysctlPath(name)
}

// SysctlPath gives a dotted name as it is below /proc/sys.
func SysctlPath(name string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(name) }

// NamespaceOfSysctl takes a dotted name, or the beginning of one.
func NamespaceOfSysctl(name string) SysctlNamespace {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case hasPrefix("net."):
		return SysctlOfNetwork
	case slices.ContainsFunc([]string{"kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue."}, hasPrefix):
		return SysctlOfIPC
	}
	return SysctlOfNode
}
