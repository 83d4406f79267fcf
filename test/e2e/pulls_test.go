package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
	"berth/test/framework/host"
)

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
		stalled, release := mailbox.NewSignal(), make(chan struct{})
		h.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if user, password, _ := r.BasicAuth(); user == "robot" && password == "hunter2" {
				return false
			} else if password == "hunter2-not" && stall.Load() {
				stalled.Notify()
				<-release
			}
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return true
		})
		secret := func(name, login string) string {
			return pullSecret(h, name, dockerConfig(h.Registry.Address+"/team", login))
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

func TestPullPolicies(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--backoff-start=200ms", "--backoff-max=400ms")
		push := func(version string) string {
			return h.Registry.Push("moving:1", registryv1.Config{Env: []string{"VERSION=" + version}}, nil)
		}
		pod := func(name string, policy v1.PullPolicy) *v1.Pod {
			container := h.Container(name)
			container.Image, container.ImagePullPolicy = h.Registry.Address+"/moving:1", policy
			return h.Pod(name, container)
		}
		h.Apply(pod("never", v1.PullNever), pod("if-absent", v1.PullIfNotPresent))
		h.Contains(h.AwaitWaiting("never", "ErrImageNeverPull"), "imagePullPolicy is Never")
		h.Contains(h.AwaitWaiting("if-absent", "ImagePullBackOff"), "moving:1", "not found")

		push("old")
		host.Equal(h, "once the registry has it", h.Evidence.Ask("if-absent", "env", "VERSION"), "old")
		host.Equal(h, "once the node has it", h.Evidence.Ask("never", "env", "VERSION"), "old")

		push("new")
		var requests atomic.Int32
		h.Registry.Intercept(func(http.ResponseWriter, *http.Request) bool {
			requests.Add(1)
			return false
		})
		run(h, pod("present", v1.PullIfNotPresent))
		host.Equal(h, "IfNotPresent", h.Evidence.Ask("present", "env", "VERSION"), "old")
		host.Equal(h, "requests to the registry", requests.Load(), 0)
		run(h, pod("always", v1.PullAlways))
		host.Equal(h, "Always", h.Evidence.Ask("always", "env", "VERSION"), "new")
	})
}

func TestRemovingAPodCancelsItsPull(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		pod := h.Pod("app")
		slow := h.Registry.Throttle()
		h.Apply(pod)
		slow.AwaitActive(1)
		h.Delete("app")
		h.AwaitGone("app")
		slow.AwaitActive(0)
		h.AwaitClean()
	})
}

func TestAnInterruptedPullLeavesNoLayersInContainerd(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		// containerd can overlook a deletion, so here it collects only when it is asked to.
		h.ContainerdConfig = "[plugins.\"io.containerd.gc.v1.scheduler\"]\nstartup_delay = \"1h\"\npause_threshold = 0.000001\n"
		h.StopRuntime(syscall.SIGTERM)
		h.StartRuntime()
		agent, slow := h.StartAgent(), h.Registry.Throttle()
		h.Run("ctr", "-n", "berth", "leases", "create", "--id=theirs")
		for name, interrupt := range map[string]func(removePod func()){
			"cancelled": func(removePod func()) { removePod() },
			"crashed":   agent.Crash,
			"cut-off": func(removePod func()) {
				h.StopRuntime(syscall.SIGKILL)
				removePod()
				h.StartRuntime()
			},
		} {
			h.Apply(podOf(h, name, pushDistinct(h, name)))
			slow.AwaitActive(1)
			h.Eventually(func() error { return host.Missing(h.Run("ctr", "-n", "berth", "snapshots", "ls"), "extract-") })
			interrupt(func() { h.Delete(name) })
			h.Eventually(func() error {
				left := h.Shell(`ctr -n berth leases ls -q; ctr -n berth snapshots ls | tail -n +2; ctr -n berth content active | tail -n +2`)
				if left != "theirs" {
					return fmt.Errorf("a pull that was %s has left:\n%s", name, left)
				}
				return nil
			})
			slow.AwaitActive(0)
		}
	})
}
