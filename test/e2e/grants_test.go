package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/internal/agent/desired"
	"berth/internal/mailbox"
	"berth/test/framework/host"
)

const lacksLogin = "pulled with a login that this pod does not have"

// privateRegistry lets only the users owner and colleague in, with the password hunter2.
type privateRegistry struct {
	offline atomic.Bool
	// While hold is set, a request with a good login gets no answer, and signals held.
	hold atomic.Bool
	held mailbox.Signal
}

func (p *privateRegistry) intercept(w http.ResponseWriter, r *http.Request) (answered bool) {
	switch user, password, _ := r.BasicAuth(); {
	case p.offline.Load():
		w.WriteHeader(http.StatusNotFound)
	case password != "hunter2" || (user != "owner" && user != "colleague"):
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	case p.hold.Load():
		p.held.Notify()
		<-r.Context().Done()
	default:
		return false
	}
	return true
}

func pullSecret(h *host.Host, name, config string) string {
	return host.JSON(h, v1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name}, Type: v1.SecretTypeDockerConfigJson,
		StringData: map[string]string{v1.DockerConfigJsonKey: config},
	})
}

func withPullSecret(pod *v1.Pod, secret string) *v1.Pod {
	pod.Spec.ImagePullSecrets = []v1.LocalObjectReference{{Name: secret}}
	return pod
}

func withPullPolicy(pod *v1.Pod, policy v1.PullPolicy) *v1.Pod {
	pod.Spec.Containers[0].ImagePullPolicy = policy
	return pod
}

// pullBehindTheAgent has the runtime's own command pull an image as the owner.
func pullBehindTheAgent(h *host.Host, image string) {
	if h.Runtime == host.Docker {
		h.Write(h.Dir+"/login/config.json", dockerConfig(h.Registry.Address, "owner:hunter2"))
		h.Run("docker", "--config", h.Dir+"/login", "pull", image)
		return
	}
	h.Run("ctr", "-n", "berth", "images", "pull", "--plain-http", "--user=owner:hunter2", image)
}

func TestAPrivateImageIsOnlyForPodsWithALogin(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		plain, private := h.Registry.Workload(), pushDistinct(h, "private")
		preloaded, interrupted := pushDistinct(h, "preloaded"), pushDistinct(h, "interrupted")
		registry := &privateRegistry{held: mailbox.NewSignal()}
		h.Registry.Intercept(registry.intercept)
		pullBehindTheAgent(h, plain)
		pullBehindTheAgent(h, preloaded)
		setSecret := func(name, login string) {
			h.Write(dir+name+"-secret.json", pullSecret(h, name, dockerConfig(h.Registry.Address, login)))
			h.AwaitFile(name+"-secret.json", desired.OK)
		}
		agent := h.StartAgent("--backoff-start=1h", "--backoff-max=1h")
		for name, login := range map[string]string{"owner": "owner:hunter2", "copy": "owner:hunter2", "colleague": "colleague:hunter2", "wrong": "owner:guess"} {
			setSecret(name, login)
		}
		refused := func(reason string, pod *v1.Pod) string {
			h.T.Helper()
			h.Apply(pod)
			message := h.AwaitWaiting(pod.Name, reason)
			h.Delete(pod.Name)
			h.AwaitGone(pod.Name)
			h.Evidence.Expect(0, pod.Name+" start")
			return message
		}

		run(h, withPullSecret(podOf(h, "owner", private), "owner"), h.Pod("bystander"))
		byDigest := h.AwaitReady("owner").Status.ContainerStatuses[0].ImageID
		_, digest, _ := strings.Cut(byDigest, "@")
		id, alias := digest, h.Registry.Address+"/alias:1"
		if h.Runtime == host.Docker {
			id = h.Run("docker", "inspect", "--format={{.Id}}", private)
			h.Run("docker", "tag", private, alias)
		} else {
			h.Run("ctr", "-n", "berth", "images", "tag", private, alias)
		}
		h.Contains(refused("ErrImagePull", podOf(h, "stranger", private)), lacksLogin)
		h.Contains(refused("ErrImagePull", withPullSecret(podOf(h, "wrong", private), "wrong")), lacksLogin)
		h.Contains(refused("ErrImageNeverPull", withPullPolicy(podOf(h, "never", private), v1.PullNever)), lacksLogin, "imagePullPolicy is Never")
		h.Contains(refused("ErrImageNeverPull", withPullPolicy(podOf(h, "by-alias", alias), v1.PullNever)), lacksLogin)
		refused("ErrImageNeverPull", withPullPolicy(podOf(h, "by-id", id), v1.PullNever))
		refused("ErrImagePull", podOf(h, "by-digest", byDigest))
		refused("ErrImagePull", withPullSecret(podOf(h, "by-digest-wrong", byDigest), "wrong"))
		mounter := h.Pod("by-volume")
		mounter.Spec.Volumes = append(mounter.Spec.Volumes, v1.Volume{Name: "image", VolumeSource: v1.VolumeSource{Image: &v1.ImageVolumeSource{Reference: private}}})
		mount(&mounter.Spec.Containers[0], v1.VolumeMount{Name: "image", MountPath: "/image"})
		h.Contains(refused("ErrImagePull", mounter), lacksLogin)
		debugged, _ := h.Try(host.Program("berth-agent"), "debug", "bystander", "--image="+private, "--", "/workload")
		h.Contains(debugged, lacksLogin)
		run(h, withPullSecret(podOf(h, "colleague", byDigest), "colleague"),
			withPullSecret(withPullPolicy(podOf(h, "repulls", preloaded), v1.PullAlways), "owner"))

		// The runtime completes a pull whose end the agent does not live to see.
		registry.hold.Store(true)
		h.Apply(withPullSecret(podOf(h, "killed", interrupted), "owner"))
		<-registry.held
		output := agent.Output()
		agent.Crash(func() {
			h.Delete("killed")
			registry.hold.Store(false)
			pullBehindTheAgent(h, interrupted)
			registry.offline.Store(true)
			h.Write(dir+"owner-secret.json", pullSecret(h, "owner", dockerConfig(h.Registry.Address, "owner:hunter2-rotated")))
		})
		h.Contains(refused("ErrImagePull", podOf(h, "after-kill", interrupted)), lacksLogin)
		h.Contains(refused("ErrImagePull", podOf(h, "after-restart", private)), lacksLogin)
		run(h, withPullSecret(podOf(h, "rotated", private), "owner"), withPullSecret(podOf(h, "same-login", private), "copy"), podOf(h, "preloaded", preloaded))
		h.Evidence.Expect(1, "owner start", "colleague start")

		// The node's own login is every pod's.
		registry.offline.Store(false)
		h.Write(host.RootDir+"/config.json", dockerConfig(h.Registry.Address, "colleague:hunter2"))
		run(h, podOf(h, "by-node", interrupted), withPullPolicy(podOf(h, "after-node", interrupted), v1.PullNever))

		records := host.RootDir + "/image-grants.json"
		h.Contains(h.Read(records), "/private")
		h.Lacks(h.Read(records)+h.Status("/pods")+host.JSON(h, h.Containers())+output+agent.Output(), "hunter2", base64.StdEncoding.EncodeToString([]byte("owner:hunter2")))

		h.Delete("owner", "bystander", "colleague", "repulls", "rotated", "same-login", "preloaded", "by-node", "after-node")
		h.AwaitClean()
		agent.Stop(syscall.SIGTERM)
		if h.Runtime == host.Docker {
			h.Run("docker", "rmi", alias)
		} else {
			h.Run("ctr", "-n", "berth", "images", "rm", alias)
		}
		h.StartAgent("--minimum-image-ttl-duration=1ms", "--eviction-check-frequency=100ms", "--image-gc-high-threshold=0", "--image-gc-low-threshold=0")
		h.Eventually(func() error {
			if content := h.Read(records); strings.Contains(content, "/private") {
				return fmt.Errorf("a collected image still has its record: %s", content)
			}
			return nil
		})
	})
}
