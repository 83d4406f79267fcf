package vm

import (
	"testing"

	"berth/test/framework/host"
	"berth/test/framework/machine"
)

// A new mount has systemd list its drop-ins anew, and mostly in time. Docker's vfs driver mounts nothing, so here only the agent can cause that.
func TestDockerRunsHooksAtShutdownWithoutMounts(t *testing.T) {
	m := machine.Virtual(t)
	m.Write("/etc/docker/daemon.json", `{"storage-driver": "vfs"}`)
	install(m)
	useRuntime(m, host.Docker)
	m.Expect("docker info -f '{{.Driver}} {{.CgroupDriver}}'", "vfs systemd")
	m.Apply(machine.Pod("web", 1))
	m.AwaitSaid("web", "start")
	// The services that the agent looks up for this must not pile up.
	m.Expect(`systemctl list-units --all --no-legend | awk '/berth-[0-9a-f]+[.]service/'`, "")
	m.Reboot()
	m.Check.Contains(m.Shell("cat /evidence/log"), "web hook\nweb hooked\nweb term")
}
