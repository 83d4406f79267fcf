// Package programs runs Debian's own shell, nginx and redis in pods. The test workload does only what we expect of a program.
package programs

import (
	"os"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

// pushImage pushes an image with a shell, a few of its tools, and the named programs.
func pushImage(h *host.Host, config registryv1.Config, files map[string][]byte, programs ...string) string {
	h.T.Helper()
	image := h.Registry.BuildFromPrograms(config, files, append(programs, "sh", "cat", "head", "sleep", "touch")...)
	return h.Registry.PushImage("programs:1", image)
}

// apply writes a manifest, in which IMAGE stands for the image and OUT for a folder of the host. It returns that folder.
func apply(h *host.Host, image, manifest string) (out string) {
	out = h.Dir + "/out"
	h.Shell(`mkdir -p "$1"; chmod 777 "$1"`, out)
	h.Write(host.ManifestDir+"/app.yaml", strings.NewReplacer("IMAGE", image, "OUT", out).Replace(manifest))
	return out
}

func remove(h *host.Host) {
	h.T.Helper()
	h.Must(os.Remove(host.ManifestDir + "/app.yaml"))
}

func berth(h *host.Host, args ...string) string {
	h.T.Helper()
	return h.Run(host.Program("berth-agent"), args...)
}

func awaitLogs(h *host.Host, parts ...string) {
	h.T.Helper()
	h.Eventually(func() error { return host.Missing(berth(h, "logs", "app"), parts...) })
}

func awaitFile(h *host.Host, path string) {
	h.T.Helper()
	h.Eventually(func() error {
		_, err := os.Stat(path)
		return err
	})
}

func awaitRestarts(h *host.Host, count int32) *v1.Pod {
	h.T.Helper()
	return h.AwaitPod("app", func(pod *v1.Pod) bool {
		return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == count
	})
}
