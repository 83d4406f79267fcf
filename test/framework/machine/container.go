package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"berth/test/framework/host"
)

// enterContainer runs in namespaces that end with it. It takes a cgroup of its own in each hierarchy, which the container sees as the root.
const enterContainer = `
root=$1 name=$2
for hierarchy in $(findmnt -n -l -t cgroup,cgroup2 -o TARGET); do
	mkdir "$hierarchy/$name"
	for file in cpuset.cpus cpuset.mems; do
		if [ -e "$hierarchy/$file" ]; then cat "$hierarchy/$file" >"$hierarchy/$name/$file"; fi
	done
	echo 0 >"$hierarchy/$name/cgroup.procs"
done
mount -t tmpfs tmpfs /run
# Of the kernel's settings, only those of the container's own network are writable. Containers inside it need all system calls.
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network SYSTEMD_SECCOMP=0
exec systemd-nspawn --quiet --directory="$root" --machine=machine --private-network --register=no --keep-unit --capability=all --link-journal=no \
	/bin/sh -ec 'for hierarchy in $(findmnt -n -l -t cgroup -o TARGET); do mount -o remount,bind,rw "$hierarchy"; done; exec /lib/systemd/systemd'
`

// Container boots a machine under systemd-nspawn. It shares this one's kernel, and has a network of its own.
func Container(t *testing.T) *Machine {
	m := newMachine(t, "container", time.Minute, "openssl")
	name := filepath.Base(m.dir)
	// The kernel takes a moment to end the container's processes.
	removeCgroups := func() { m.Check.Eventually(func() error { return host.RemoveCgroups(name) }) }
	t.Cleanup(removeCgroups)
	m.start = func() *exec.Cmd {
		removeCgroups()
		return exec.Command("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
			"tini", "--", "sh", "-ec", enterContainer, "sh", m.root, name)
	}
	m.execute = func(ctx context.Context, script string) (string, error) {
		init, err := findSystemd(fmt.Sprint(m.process.Pid))
		if err != nil {
			return "", err
		}
		command := exec.CommandContext(ctx, "nsenter", "--target", init, "--all", "--root", "--wd", "/bin/sh", "-c", script)
		command.Env, command.WaitDelay = []string{}, time.Second
		output, err := command.CombinedOutput()
		return string(output), err
	}
	m.powerOn()
	return m
}

// findSystemd returns the first such descendant of a process.
func findSystemd(pid string) (string, error) {
	if name, _ := os.ReadFile("/proc/" + pid + "/comm"); string(name) == "systemd\n" {
		return pid, nil
	}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		// The line is PID (NAME) STATE PARENT, and the name may hold anything.
		stat, _ := os.ReadFile(path)
		if rest := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(rest) > 1 && rest[1] == pid {
			if found, err := findSystemd(filepath.Base(filepath.Dir(path))); err == nil {
				return found, nil
			}
		}
	}
	return "", errors.New("systemd does not run")
}
