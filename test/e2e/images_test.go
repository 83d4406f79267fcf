package e2e

import (
	"errors"
	"io"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func podOf(h *host.Host, name, image string) *v1.Pod {
	container := h.Container(name)
	container.Image = image
	return h.Pod(name, container)
}

// pushDistinct pushes an image that shares no layer with any other.
func pushDistinct(h *host.Host, name string) string {
	return h.Registry.Push(name+":1", registryv1.Config{}, map[string][]byte{"/name": []byte(name)})
}

func TestAnEditedPodRunsUntilItsSuccessorCanStart(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, h.Pod("app"))
		next := podOf(h, "app", pushDistinct(h, "next"))

		h.Apply(podOf(h, "app", h.Registry.Address+"/mistyped:1"))
		h.AwaitWaiting("app", "ErrImagePull")
		h.Contains(h.AwaitPod("app", hasReason("Kept")).Status.Message, "its edited version cannot start yet")
		agent.Crash(func() {})
		h.AwaitWaiting("app", "ErrImagePull")
		h.Apply(withResources(h.Pod("app"), "cpu=10000", ""))
		h.AwaitPod("app", hasReason("OutOfcpu"))

		h.Evidence.Undisturbed("app")
		h.Evidence.Exit("app", 1)
		h.Evidence.AwaitNth("app start", 2)

		slow := h.Registry.Throttle()
		h.Apply(next)
		slow.AwaitActive(1)
		settle(h)
		h.Evidence.Expect(0, "app SIGTERM")
		slow.Lift()
		h.Evidence.AwaitNth("app start", 3)
		host.Equal(h, "the new image", h.Evidence.Ask("app", "read", "/name"), "next")
		h.Evidence.Expect(1, "app SIGTERM")
	})
}

func writeArchive(h *host.Host, path, image string) {
	tag, err := name.NewTag(image)
	h.Must(errors.Join(err, os.MkdirAll(host.RootDir+"/images", 0o755)))
	h.Must(tarball.WriteToFile(path, tag, h.Registry.Build(registryv1.Config{}, map[string][]byte{"/name": []byte(image)})))
}

func TestImageArchivesAreImported(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		archives := host.RootDir + "/images/"
		writeArchive(h, archives+"early.tar", "localhost:1/early:1")
		h.Run("gzip", archives+"early.tar")
		h.Write(archives+"broken.tar", "not an archive")
		agent := h.StartAgent("--backoff-start=1h", "--backoff-max=1h")
		h.Apply(podOf(h, "early", "localhost:1/early:1"), podOf(h, "late", "localhost:1/late:1"))
		h.AwaitReady("early")
		h.AwaitWaiting("late", "ErrImagePull")
		writeArchive(h, archives+"Late.TAR", "localhost:1/late:1")
		h.AwaitReady("late")
		h.Contains(agent.Output(), "cannot import an image archive", "broken.tar")
		h.Lacks(agent.Output(), "pulling localhost:1/early")
	})
}

func TestImageCollectionTakesOnlyUnusedImagesThatBerthPulled(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		theirs, unused, used, imported := pushDistinct(h, "theirs"), pushDistinct(h, "unused"), pushDistinct(h, "used"), pushDistinct(h, "imported")
		pull, list := []string{"ctr", "-n", "berth", "images", "pull", "--plain-http"}, []string{"ctr", "-n", "berth", "images", "ls", "-q"}
		if h.Runtime == host.Docker {
			pull, list = []string{"docker", "pull"}, []string{"docker", "images", "--format={{.Repository}}:{{.Tag}}"}
		}
		h.Run(pull[0], append(pull[1:], theirs)...)
		agent := h.StartAgent("--eviction-check-frequency=100ms", "--minimum-image-ttl-duration=1ms")
		repulled := podOf(h, "theirs", theirs)
		repulled.Spec.Containers[0].ImagePullPolicy = v1.PullAlways
		run(h, repulled, podOf(h, "imported", imported), podOf(h, "used", used))
		run(h, podOf(h, "unused", unused))
		writeArchive(h, host.RootDir+"/images/image.tar", imported)
		h.Eventually(func() error { return host.Missing(agent.Output(), "imported an image archive") })
		h.Delete("theirs", "unused", "imported")
		for _, name := range []string{"theirs", "unused", "imported"} {
			h.AwaitGone(name)
		}
		h.Contains(h.Run(list[0], list[1:]...), unused)

		agent.Stop(syscall.SIGTERM)
		agent = h.StartAgent("--minimum-image-ttl-duration=1ms", "--eviction-check-frequency=100ms", "--image-gc-high-threshold=0", "--image-gc-low-threshold=0")
		h.Eventually(func() error { return host.Missing(agent.Output(), "removed an unused image") })
		images := h.Run(list[0], list[1:]...)
		h.Lacks(images, unused)
		h.Contains(images, theirs, used, imported)
	})
}

func TestNoImageIsCollectedBeforeEverySourceIsRead(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		needed := podOf(h, "needed", pushDistinct(h, "needed"))
		agent := h.StartAgent()
		run(h, needed, podOf(h, "unused", pushDistinct(h, "unused")))
		h.Delete("needed", "unused")
		h.AwaitClean()
		agent.Stop(syscall.SIGTERM)

		// The node is offline, but for a URL that is slow to answer.
		h.Registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusNotFound)
			return true
		})
		answer, manifest := make(chan struct{}), host.JSON(h, needed)
		url := "http://" + h.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-answer:
				_, _ = io.WriteString(w, manifest)
			case <-r.Context().Done():
			}
		}))
		agent = h.StartAgent("--manifest-url="+url, "--http-check-frequency=100ms",
			"--minimum-image-ttl-duration=1ms", "--eviction-check-frequency=100ms", "--image-gc-high-threshold=0", "--image-gc-low-threshold=0")
		h.Eventually(func() error { return host.Missing(agent.Output(), "no image is collected") })
		h.Lacks(agent.Output(), "removed an unused image")
		close(answer)
		h.AwaitReady("needed")
		h.Eventually(func() error { return host.Missing(agent.Output(), "removed an unused image", "/unused:1") })
	})
}
