package programs

import (
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"

	"berth/test/framework/host"
)

// Each hook and probe prints far more than a pipe holds, on both streams, and stops at the first write that fails.
const shellPod = `
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 600
  securityContext: {runAsUser: 1000}
  volumes: [{name: out, hostPath: {path: OUT}}]
  containers:
    - name: shell
      image: IMAGE
      volumeMounts: [{name: out, mountPath: /out}]
      env: [{name: FLOOD, value: 'head -c 3000000 /dev/zero; head -c 3000000 /dev/zero >&2; echo by name >/dev/stderr'}]
      command: [sh, -c, 'trap "echo signal >>/out/steps; exit 0" TERM; echo to stdout; echo to stderr >&2; while :; do sleep 600 & wait; done']
      startupProbe: {exec: {command: [sh, -ec, 'eval "$FLOOD"; cat /out/steps']}, timeoutSeconds: 30}
      readinessProbe: {exec: {command: [sh, -ec, 'eval "$FLOOD"']}, timeoutSeconds: 30}
      lifecycle:
        postStart:
          exec:
            # The child keeps the hook's streams open. It must neither hold the hook up nor end with it.
            command: [sh, -ec, 'eval "$FLOOD"; echo postStart >>/out/steps; (read -r _ </out/gate; touch /out/child; sleep 600) &']
        preStop:
          exec:
            command: [sh, -ec, 'echo draining; touch /out/draining; cat /out/gate; eval "$FLOOD"; echo preStop >>/out/steps']
`

func TestAShellsHooksAndProbesMayPrintAnyAmount(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		h.Shell(`mkdir "$1"; mkfifo -m 666 "$1/gate"`, h.Dir+"/out")
		out := apply(h, pushImage(h, registryv1.Config{}, nil), shellPod)
		openGate := func() { h.Run("timeout", "45", "sh", "-c", `echo open >"$1/gate"`, "sh", out) }
		awaitRestarts(h, 0)
		openGate()
		awaitFile(h, out+"/child")
		awaitLogs(h, "to stdout", "to stderr")
		h.Lacks(berth(h, "logs", "app"), "by name")
		host.Equal(h, "exec", berth(h, "exec", "app", "--", "sh", "-c", "cat /out/steps >&2"), "postStart")

		remove(h)
		awaitFile(h, out+"/draining")
		agent.Crash(func() {
			openGate()
			h.Eventually(func() error { return host.Missing(h.Read(out+"/steps"), "preStop") })
		})
		h.AwaitClean()
		host.Equal(h, "steps", h.Read(out+"/steps"), "postStart\npreStop\nsignal\n")
	})
}
