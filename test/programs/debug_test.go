package programs

import (
	"fmt"
	"strings"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestDebugBringsAShellToAnImageThatHasNone(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		tools := "--image=" + pushImage(h, registryv1.Config{}, nil)
		pod := h.Pod("app")
		pod.Spec.SecurityContext = &v1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(1000))}
		h.Apply(pod)
		h.AwaitReady("app")
		h.Evidence.Await("app start")
		before := len(h.Containers())

		h.Contains(berth(h, "debug", "app", tools, "--", "cat", "/proc/1/cmdline", "/proc/1/root/etc/hostname"), "/workload", "app-test-host")
		host.Equal(h, "the shell's answer", h.Shell(`echo 'echo $((6*7)); exit 3' | "$1" debug app "$2" 2>/dev/null || echo "code $?"`, host.Program("berth-agent"), tools), "42\ncode 3")
		for image, want := range map[string]string{h.Registry.Workload(): "needs a shell named sh", h.Registry.Address + "/absent:1": "absent:1", "Not An Image": "--image"} {
			output, err := h.Try(host.Program("berth-agent"), "debug", "app", "--image="+image)
			host.Equal(h, "whether it fails", err != nil, true)
			h.Contains(output, want)
		}
		awaitNoDebugger := func() {
			h.Eventually(func() error {
				if left := h.Shell(`ls /var/log/pods/* "$1"/pods/*/containers`, host.RootDir); len(h.Containers()) != before || strings.Contains(left, "debugger") {
					return fmt.Errorf("a debug container is left: %v\n%s", h.Containers(), left)
				}
				return nil
			})
		}
		awaitNoDebugger()

		session := h.Start(host.Program("berth-agent"), "debug", "app", tools, "--", "sh", "-c", "echo begun; sleep 600")
		h.Eventually(func() error { return host.Missing(session.Output(), "begun") })
		agent.Crash(func() {})
		awaitNoDebugger()
		h.AwaitReady("app")
		h.Evidence.Undisturbed("app")
		h.Delete("app")
		h.AwaitClean()
	})
}
