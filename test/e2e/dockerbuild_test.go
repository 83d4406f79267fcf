package e2e

import (
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

// dockerBuild builds the workload's image, with a version in the file /name.
func dockerBuild(h *host.Host, version string, tags ...string) {
	h.T.Helper()
	folder := h.Dir + "/build"
	h.Write(folder+"/name", version)
	h.Write(folder+"/Dockerfile", "FROM scratch\nCOPY workload /\nCOPY name /\nENTRYPOINT [\"/workload\"]\nCMD [\"run\"]\n")
	h.Run("cp", host.Program("workload"), folder)
	args := []string{"build", folder}
	for _, tag := range tags {
		args = append(args, "--tag="+tag)
	}
	h.Run("docker", args...)
}

func TestAnImageThatWasBuiltWithDockerRunsOnEitherRuntime(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{host.Containerd, host.Docker} {
		t.Run(runtime, func(t *testing.T) {
			host.On(t, host.Docker, func(h *host.Host) { runDockerBuilds(h, runtime) })
		})
	}
}

func runDockerBuilds(h *host.Host, runtime string) {
	unpushed, pulled, shared := h.Registry.Address+"/unpushed", pushDistinct(h, "pulled"), pushDistinct(h, "shared")
	h.Run("docker", "pull", pulled)
	dockerBuild(h, "first", "myapp:dev", "myapp", unpushed, shared)
	always := func(name, image string) *v1.Pod {
		pod := podOf(h, name, image)
		pod.Spec.Containers[0].ImagePullPolicy = v1.PullAlways
		return pod
	}
	restart := func(name, want string) {
		h.T.Helper()
		starts := h.Evidence.Count(name + " start")
		berth(h, "restart", name)
		h.Evidence.AwaitNth(name+" start", starts+1)
		host.Equal(h, "the image of "+name, h.Evidence.Ask(name, "read", "/name"), want)
	}
	agent := h.StartAgent("--runtime=" + runtime)
	run(h, podOf(h, "dev", "myapp:dev"), podOf(h, "latest", "myapp"), podOf(h, "unpushed", unpushed), always("shared", shared))
	host.Equal(h, "the image whose name a registry has too", h.Evidence.Ask("shared", "read", "/name"), "shared")

	dockerBuild(h, "second", "myapp:dev", "myapp")
	restart("dev", "second")
	restart("latest", "second")

	h.Registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusNotFound)
		return true
	})
	run(h, podOf(h, "present", pulled))
	h.Apply(always("always", pulled))
	h.AwaitWaiting("always", "ErrImagePull")
	if runtime == host.Docker {
		return
	}
	host.Equal(h, "Docker's containers", h.Run("docker", "ps", "--all", "--quiet"), "")
	h.Contains(berth(h, "describe", "dev"), "myapp:dev from Docker")

	// As after a reboot, systemd holds the socket, and would start Docker at the first connection.
	h.Daemon(host.Docker).Stop(syscall.SIGTERM)
	socket, err := net.Listen("unix", host.DockerSocket)
	h.Must(err)
	defer func() { _ = socket.Close() }()
	var activated atomic.Bool
	go func() {
		if _, err := socket.Accept(); err == nil {
			activated.Store(true)
		}
	}()
	agent.Crash(func() {})
	h.AwaitReady("latest")
	restart("latest", "second")
	host.Equal(h, "Docker was started", activated.Load(), false)
}
