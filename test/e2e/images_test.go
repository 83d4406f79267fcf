package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/desired"
	"berth/internal/mailbox"
	"berth/test/host"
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

func dockerConfig(registry, login string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte(login)))
}

func TestPrivateRegistries(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.Must(os.Setenv("DOCKER_CONFIG", h.Dir+"/docker"))
		agent := h.StartAgent("--backoff-start=1h", "--backoff-max=1h")
		bySecret, byFile := podOf(h, "by-secret", pushDistinct(h, "team/one")), podOf(h, "by-file", pushDistinct(h, "two"))
		bySecret.Spec.ImagePullSecrets = []v1.LocalObjectReference{{Name: "wrong"}, {Name: "right"}}
		var stall atomic.Bool
		stalled, release := mailbox.NewBell(), make(chan struct{})
		h.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if user, password, _ := r.BasicAuth(); user == "robot" && password == "hunter2" {
				return false
			} else if password == "hunter2-not" && stall.Load() {
				stalled.Ring()
				<-release
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return true
		})
		secret := func(name, login string) string {
			return host.JSON(h, v1.Secret{
				TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name}, Type: v1.SecretTypeDockerConfigJson,
				StringData: map[string]string{v1.DockerConfigJsonKey: dockerConfig(h.Registry.Address+"/team", login)},
			})
		}
		h.Write(dir+"wrong.json", secret("wrong", "robot:hunter2-not"))
		h.Apply(bySecret, byFile)
		h.Contains(h.AwaitWaiting("by-secret", "ErrImagePull"), "Secret default/right is missing")
		// The Secret comes while a pull without it is under way, whose failure must start no back-off.
		stall.Store(true)
		berth(h, "restart", "by-secret")
		<-stalled
		h.Write(dir+"right.json", secret("right", "robot:hunter2"))
		h.AwaitFile("right.json", desired.OK)
		close(release)
		h.AwaitReady("by-secret")

		h.AwaitWaiting("by-file", "ErrImagePull")
		h.Write(h.Dir+"/docker/config.json", dockerConfig("https://"+h.Registry.Address+"/v1/", "robot:hunter2"))
		berth(h, "restart", "by-file")
		h.AwaitReady("by-file")
		h.Lacks(h.Status("/pods")+agent.Output(), "hunter2", base64.StdEncoding.EncodeToString([]byte("robot:hunter2")))
	})
}

func TestAMirrorWithAPrivateCA(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		// Both runtimes trust any registry on loopback, so this one is on the node's other address.
		h.Outside()
		mirror, certificate := h.ServeTLS(host.NodeIP, h.Registry.Store)
		// The upstream is a closed port.
		h.StartAgent("--backoff-start=200ms", "--backoff-max=200ms", "--registry-mirror=localhost:1="+mirror+"/cache", "--registry-mirror="+h.Registry.Address+"="+mirror+"/empty")
		pushDistinct(h, "cache/app")
		h.Apply(podOf(h, "app", "localhost:1/app:1"))
		h.Contains(h.AwaitWaiting("app", "ImagePullBackOff"), "certificate")
		h.Write("/etc/docker/certs.d/"+mirror+"/ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
		host.Equal(h, "from the mirror", h.Evidence.Ask("app", "read", "/name"), "cache/app")
		run(h, podOf(h, "fallback", pushDistinct(h, "upstream-only")))
	})
}

func TestPullsAreSharedLimitedAndShowProgress(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--max-parallel-image-pulls=2")
		common := pushDistinct(h, "common")
		pods := []*v1.Pod{podOf(h, "leaves", common), podOf(h, "stays", common), podOf(h, "also", common), podOf(h, "second", pushDistinct(h, "second"))}
		third := podOf(h, "third", pushDistinct(h, "third"))
		slow := h.Registry.Throttle()
		h.Apply(pods...)
		slow.AwaitActive(2)
		h.Apply(third)
		waitsWith := func(text string) func(*v1.Pod) bool {
			return func(pod *v1.Pod) bool { return strings.Contains(host.JSON(h, pod.Status.ContainerStatuses), text) }
		}
		h.AwaitPod("third", waitsWith("queued behind other pulls"))
		for _, pod := range pods {
			h.AwaitPod(pod.Name, waitsWith(": pulled 2."))
		}
		h.Delete("leaves")
		h.AwaitGone("leaves")
		slow.Lift()
		for _, name := range []string{"stays", "also", "second", "third"} {
			h.AwaitReady(name)
		}
		host.Equal(h, "layer downloads", slow.Total(), 3)
	})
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
