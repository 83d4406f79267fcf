package doctor

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"berth/internal/agent/host/cgroup"
	"berth/internal/agent/host/node"
	"berth/runtime"
)

func (e examination) checkRuntime() []Finding {
	found, err := e.runtime()
	if deniedToUser(err) {
		return needsRoot("the container runtime")
	}
	if err != nil {
		return failedWith(err, "see the runtime's own log, as with journalctl -u containerd -u docker")
	}
	findings := fine(fmt.Sprintf("%s %s at %s", found.Name, found.Version, found.Socket))
	if found.Name == runtime.Containerd && !isInstalled("runc") {
		// The daemon may have another PATH.
		findings = append(findings, warning("runc, with which containerd starts containers, is not in the PATH", "install the package runc")...)
	}
	return findings
}

// isInstalled also looks where root's PATH would.
func isInstalled(program string) bool {
	return slices.ContainsFunc([]string{"", "/usr/local/sbin", "/usr/sbin", "/sbin"}, func(folder string) bool {
		_, err := exec.LookPath(filepath.Join(folder, program))
		return err == nil
	})
}

func (e examination) checkCgroups() (problems []Finding) {
	missing, readOnly := cgroup.Lacking()
	if slices.Equal(missing, []string{"memory"}) {
		problems = warning("/sys/fs/cgroup lacks the controller for memory, so pods with a memory limit are refused", cgroup.EnableMemoryRemedy)
	} else if len(missing) > 0 {
		problems = failed("/sys/fs/cgroup lacks the controllers for "+strings.Join(missing, ", "),
			"add cgroup_enable="+missing[0]+" to the kernel's command line and reboot; in a container, have the host delegate them")
	}
	if len(readOnly) > 0 {
		problems = append(problems, failed("the cgroups for "+strings.Join(readOnly, ", ")+" are read-only",
			"mount /sys/fs/cgroup for writing; in a container, make that privileged")...)
	}
	if e.CgroupDriver == "systemd" && e.Runtime.Runtime != runtime.Docker && !node.UsesSystemd() {
		problems = append(problems, failed("--cgroup-driver is systemd, and systemd does not run this machine", "set --cgroup-driver to auto")...)
	}
	// The agent raises the limit where it can. Only root can tell whether it could.
	if limit, needed := node.InotifyLimit(e.MaxPods); limit < needed && isRoot() && unix.Access(node.InotifyLimitFile, unix.W_OK) != nil {
		problems = append(problems, warning(fmt.Sprintf("root may have %d inotify instances, of which each container takes one, and the agent cannot raise that", limit),
			fmt.Sprintf("set fs.inotify.max_user_instances=%d on the machine", needed))...)
	}
	if cgroup.Unified() {
		return orFine(problems, "v2, with the controllers for CPU, memory and processes")
	}
	return orFine(problems, "v1, with the controllers for CPU, memory and processes")
}
