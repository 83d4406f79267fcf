package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"berth/test/framework/host"
)

// withoutMemoryController takes it from the host's own mount namespace. The virtual machine boots without it on cgroup v2.
const withoutMemoryController = `if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		sed 's/memory//' /sys/fs/cgroup/cgroup.controllers >/run/controllers; mount --bind /run/controllers /sys/fs/cgroup/cgroup.controllers
	else
		umount /sys/fs/cgroup/memory
	fi`

func TestWithoutTheMemoryControllerOnlyPodsWithALimitAreRefused(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StopRuntime(syscall.SIGTERM)
		h.Shell(withoutMemoryController)
		h.StartRuntime()
		expectHealthy(h, "pods with a memory limit are refused", "cgroup_enable=memory")
		h.StartAgent()
		limited := h.Pod("limited")
		limited.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceMemory: resource.MustParse("32Mi")}
		h.Apply(limited)
		run(h, h.Pod("free"))
		h.Contains(h.AwaitPod("limited", hasReason("Unsupported")).Status.Message, "no memory cgroup", "cgroup_enable=memory")
		h.Evidence.Ask("free", "allocate", "50")
		if row := regexp.MustCompile(`free.* 5\d(\.\d)? ?Mi`); !row.MatchString(berth(h, "pods")) {
			h.T.Errorf("the pod's memory is not shown:\n%s", berth(h, "pods"))
		}
	})
}

// The real limit is the whole machine's, so a file stands in for it. The virtual machine has the real one.
func TestTheAgentRaisesTheLimitOnInotifyInstances(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		const limit = "/proc/sys/fs/inotify/max_user_instances"
		h.Shell(`echo 128 >/run/limit; mount --bind /run/limit "$1"`, limit)
		report, _ := doctor(h, "mount -o remount,bind,ro "+limit)
		h.Contains(report, "root may have 128 inotify instances", "fs.inotify.max_user_instances=1024")
		h.StartAgent("--max-pods=250").Stop(syscall.SIGTERM)
		host.Equal(h, "the limit", h.Read(limit), "2000")
		h.StartAgent()
		host.Equal(h, "the limit under an agent that needs less", h.Read(limit), "2000")
	})
}

func TestAPullOnContainerdTakesTheDaemonsProxy(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		image := strings.Replace(h.Registry.Workload(), h.Registry.Address, "registry.invalid", 1)
		h.Write("/etc/containerd/certs.d/registry.invalid/hosts.toml", `server = "http://registry.invalid"`)
		var passed atomic.Int32
		proxy := h.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Host != "registry.invalid" || r.Header.Get("Proxy-Authorization") != "Basic bWU6aHVudGVyMg==" {
				http.Error(w, "not through this proxy", http.StatusForbidden)
				return
			}
			passed.Add(1)
			h.Registry.Store.ServeHTTP(w, r)
		}))
		h.StopRuntime(syscall.SIGTERM)
		h.Must(os.Setenv("HTTP_PROXY", fmt.Sprintf("http://me:hunter2@%s", proxy)))
		h.StartRuntime()
		h.Must(os.Unsetenv("HTTP_PROXY"))
		agent := h.StartAgent()
		pod := h.Pod("app")
		pod.Spec.Containers[0].Image = image
		run(h, pod)
		host.Equal(h, "the proxy was used", passed.Load() > 0, true)
		h.Lacks(agent.Output(), "hunter2")
	})
}
