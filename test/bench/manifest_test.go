package bench

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"berth/test/framework/host"
)

const manifestToProcess = "A manifest, to a running process"

// timeStarts takes the moment of each start from the process itself. The first is not counted.
func timeStarts(h *host.Host, record recorder, start, stop func(name string)) {
	pace := newPacer()
	for i := range 1 + singlePods {
		name := fmt.Sprint("pod-", i)
		pace.pause()
		began := time.Now()
		start(name)
		if took := h.Evidence.Await(name + " start").Sub(began); i > 0 {
			record(manifestToProcess, took.Seconds())
		}
		stop(name)
	}
}

func dropManifests(h *host.Host, record recorder) {
	h.StartAgent()
	timeStarts(h, record, func(name string) { h.Apply(h.Pod(name)) }, func(name string) {
		h.Delete(name)
		h.AwaitGone(name)
	})
}

func playManifests(h *host.Host, record recorder) {
	// Podman would otherwise put its locks on the real machine.
	h.Shell("mount -t tmpfs tmpfs /dev/shm")
	// It takes no other parent for its cgroups, and those outlive the host.
	const parent = "libpod_parent"
	if len(host.Cgroups(parent)) == 0 {
		h.T.Cleanup(func() { h.Must(host.RemoveCgroups(parent)) })
	}
	h.Write("/etc/containers/containers.conf", `[containers]
		default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
		cgroups = "no-conmon"
		log_driver = "k8s-file"
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		runtime = "runc"`)
	h.Run("podman", "pull", "--tls-verify=false", h.Registry.Workload())
	manifest := func(name string) string { return filepath.Join(h.Dir, name+".json") }
	timeStarts(h, record, func(name string) {
		h.Write(manifest(name), host.JSON(h, h.Pod(name)))
		h.Run("podman", "kube", "play", manifest(name))
	}, func(name string) { h.Run("podman", "kube", "down", manifest(name)) })
}

func TestManifests(t *testing.T) {
	samples := newJournal(t)
	for round := range rounds(t) {
		samples.measure(t, fmt.Sprintf("%s-%d", berth, round+1), berth, host.Containerd, dropManifests)
		samples.measure(t, fmt.Sprintf("%s-%d", podman, round+1), podman, "", playManifests)
		samples.measure(t, fmt.Sprintf("%s-%d", berthDocker, round+1), berthDocker, host.Docker, dropManifests)
	}
	if !host.Inside() {
		fmt.Print(samples.read(t).table([]row{{manifestToProcess, "s", 0}}, berth, podman, berthDocker))
	}
}
