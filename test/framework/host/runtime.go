package host

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// The daemons' default sockets.
const (
	ContainerdSocket = "/run/containerd/containerd.sock"
	DockerSocket     = "/run/docker.sock"
)

// StartRuntime starts the host's daemons that do not run, and waits until they answer. As with the distributions' packages,
// Docker uses a containerd that runs on its own.
func (h *Host) StartRuntime() {
	h.T.Helper()
	if !h.daemonRuns(Containerd) {
		h.Write("/etc/containerd/config.toml", "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\", \"io.containerd.internal.v1.opt\"]\n"+h.ContainerdConfig)
		h.daemons[Containerd] = h.Start("containerd", "--log-level=warn")
		h.Eventually(func() error { return dial(h.Path(ContainerdSocket)) })
		h.checkContainerdVersion()
	}
	if h.Runtime == Docker && !h.daemonRuns(Docker) {
		h.daemons[Docker] = h.Start("dockerd", "--containerd="+ContainerdSocket, "--log-level=warn", "--live-restore",
			"--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent="+h.Cgroup)
		h.Eventually(func() error {
			_, err := get(unixClient(h.Path(DockerSocket)), "http://docker/_ping")
			return err
		})
	}
}

func (h *Host) daemonRuns(daemon string) bool {
	return h.daemons[daemon] != nil && !h.daemons[daemon].Exited()
}

// Daemon returns the process of Containerd or Docker.
func (h *Host) Daemon(name string) *Process { return h.daemons[name] }

// checkContainerdVersion keeps a run that is meant for one release from passing on another.
func (h *Host) checkContainerdVersion() {
	h.T.Helper()
	if wanted := os.Getenv("BERTH_TEST_CONTAINERD_VERSION"); wanted != "" {
		_, server, _ := strings.Cut(h.Run("ctr", "version"), "Server:")
		h.Must(Missing(server, " "+wanted))
	}
}

// StopRuntime ends the daemon that the agent talks to. Containers keep running.
func (h *Host) StopRuntime(signal syscall.Signal) { h.daemons[h.Runtime].Stop(signal) }

// SignalRuntime signals the daemon that the agent talks to.
func (h *Host) SignalRuntime(signal syscall.Signal) {
	h.Must(h.daemons[h.Runtime].command.Process.Signal(signal))
}

// Containers returns the labels of the runtime's containers by ID, as its own command line shows them.
func (h *Host) Containers() map[string]map[string]string {
	h.T.Helper()
	list, inspect := []string{"ctr", "-n", "berth", "containers", "ls", "-q"}, []string{"ctr", "-n", "berth", "containers", "info"}
	if h.Runtime == Docker {
		list, inspect = []string{"docker", "ps", "-aq", "--no-trunc"}, []string{"docker", "inspect", "--format={{json .Config}}"}
	}
	containers := map[string]map[string]string{}
	for _, id := range strings.Fields(h.Shell(`"$@" 2>/dev/null`, list...)) {
		// One may be removed between the two commands.
		if output, err := h.Try("sh", append([]string{"-c", `"$@" 2>/dev/null`, "sh"}, append(inspect, id)...)...); err == nil {
			var details struct{ Labels map[string]string }
			h.Must(json.Unmarshal([]byte(output), &details))
			containers[id] = details.Labels
		}
	}
	return containers
}

// ForceRemove kills and removes a container behind the agent's back.
func (h *Host) ForceRemove(id string) {
	h.T.Helper()
	if h.Runtime == Docker {
		h.Run("docker", "rm", "-f", id)
		return
	}
	// A running agent may release the task first.
	h.Shell(`ctr -n berth tasks rm -f "$1" || true; ctr -n berth containers rm "$1"`, id)
}

// Shim returns the ID of the process through which the runtime makes every call for a workload, or 0 if that has ended.
func Shim(workload int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", workload))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	var parent int
	_, _ = fmt.Sscan(rest, &parent)
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", parent)); !strings.HasPrefix(string(name), "containerd-shim") {
		return 0
	}
	return parent
}
