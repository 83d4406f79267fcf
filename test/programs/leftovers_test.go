package programs

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

// The first process reaps no orphan. The probe hangs twice, and then succeeds.
const hangingPod = `
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  volumes: [{name: out, hostPath: {path: OUT}}]
  containers:
    - name: shell
      image: IMAGE
      volumeMounts: [{name: out, mountPath: /out}]
      command: [sleep, "600"]
      lifecycle:
        postStart: {exec: {command: [sh, -c, 'sleep 555 >/dev/null 2>&1 &']}}
      readinessProbe:
        periodSeconds: 1
        exec:
          command: [sh, -c, 'echo -n . >>/out/probes; case $(cat /out/probes) in ...*) exit 0; esac; sleep 556 | cat; touch /out/went-on; exit 1']
`

// processes counts those of the host whose file in /proc matches a pattern.
func processes(h *host.Host, file, pattern string) int {
	return len(strings.Fields(h.Shell(`grep -lasP "$2" /proc/[0-9]*/$1 || true`, file, pattern)))
}

func awaitProcesses(h *host.Host, file, pattern string, want int) {
	h.T.Helper()
	h.Eventually(func() error {
		if got := processes(h, file, pattern); got != want {
			return fmt.Errorf("%d processes match %s, and not %d", got, pattern, want)
		}
		return nil
	})
}

func TestACommandThatIsGivenUpLeavesNoProcess(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent()
		out := apply(h, pushImage(h, registryv1.Config{}, nil, "setsid"), hangingPod)
		awaitRestarts(h, 0)
		host.Equal(h, "the probes' children", processes(h, "cmdline", `^sleep\x00556`), 0)
		host.Equal(h, "their zombies", processes(h, "stat", `\((sleep|cat)\) Z`), 0)

		// An orphan, a child in a session of its own, and a pipeline.
		exec := h.Start(host.Program("berth-agent"), "exec", "app", "--", "sh", "-c", "(sleep 557 &); setsid sleep 557 & sleep 557 | cat; touch /out/went-on")
		awaitProcesses(h, "cmdline", `^sleep\x00557`, 3)
		exec.Stop(syscall.SIGKILL)
		awaitProcesses(h, "cmdline", `^sleep\x00557`, 0)
		h.Lacks(h.Run("ls", out), "went-on")
		host.Equal(h, "the hook's child", processes(h, "cmdline", `^sleep\x00555`), 1)
	})
}
