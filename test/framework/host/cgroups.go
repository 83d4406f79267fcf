package host

import (
	"fmt"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/internal/agent/host/cgroup"
)

// Limits describes a cgroup in the words of v1, as in "shares=512 quota=50000 memory=67108864 pids=max".
func (h *Host) Limits(group string) string {
	h.T.Helper()
	read := func(controller, file string) string {
		value := strings.TrimSpace(h.Read(filepath.Join("/sys/fs/cgroup", controller, group, file)))
		if value == "-1" || len(value) > 18 {
			return "max"
		}
		return strings.Fields(value)[0]
	}
	if !cgroup.Unified() {
		return fmt.Sprintf("shares=%s quota=%s memory=%s pids=%s",
			read("cpu", "cpu.shares"), read("cpu", "cpu.cfs_quota_us"), read("memory", "memory.limit_in_bytes"), read("pids", "pids.max"))
	}
	return fmt.Sprintf("weight=%s quota=%s memory=%s pids=%s", read("", "cpu.weight"), read("", "cpu.max"), read("", "memory.max"), read("", "pids.max"))
}

// ExpectLimits takes the CPU's weight as v1's shares and v2's weight, and the other limits as Limits gives them.
func (h *Host) ExpectLimits(group string, shares, weight int, others string) {
	h.T.Helper()
	want := fmt.Sprintf("shares=%d %s", shares, others)
	if cgroup.Unified() {
		want = fmt.Sprintf("weight=%d %s", weight, others)
	}
	Equal(h, "the limits of "+group, h.Limits(group), want)
}

// CgroupOf finds that of a pod's container, below the pod's own. That of a sandbox has the same parent.
func (h *Host) CgroupOf(status v1.ContainerStatus) string {
	h.T.Helper()
	_, id, _ := strings.Cut(status.ContainerID, "://")
	for _, group := range Cgroups(h.Cgroup) {
		if filepath.Base(group) == cgroup.NameOf(id) {
			return group[strings.Index(group, h.Cgroup):]
		}
	}
	h.T.Fatalf("container %s has none of the cgroups %v", id, Cgroups(h.Cgroup))
	return ""
}

// Resources parses pairs such as "cpu=500m memory=64Mi".
func Resources(pairs string) v1.ResourceList {
	list := v1.ResourceList{}
	for pair := range strings.FieldsSeq(pairs) {
		name, amount, _ := strings.Cut(pair, "=")
		list[v1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}
