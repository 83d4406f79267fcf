package programs

import (
	"fmt"
	"regexp"
	"testing"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const printer = `apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: out, hostPath: {path: OUT}}]
  containers:
  - name: main
    image: IMAGE
    volumeMounts: [{name: out, mountPath: /out}]
    command:
    - sh
    - -c
    - |
      echo to stdout; echo to stderr >&2
      for batch in 1 2 3 4 5; do
        until [ -e /out/go-$batch ]; do sleep 0.02; done
        i=0; while [ $i -lt 400 ]; do i=$((i+1)); echo "line-$batch-$i, which is long enough to fill the files and have them rotated soon"; done
      done
      until [ -e /out/exit ]; do sleep 0.02; done; sleep 0.2
`

// The pattern is Fluent Bit's, which others use too.
var linkName = regexp.MustCompile(`^app-test-host_default_main-[a-z0-9]{64}\.log$`)

func TestAShipperFindsTheLogsAndFollowsTheirRotation(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		h.StartAgent("--container-log-max-size=64Ki", "--container-log-max-files=3", "--backoff-start=50ms", "--backoff-max=50ms")
		out := apply(h, pushImage(h, registryv1.Config{}, nil), printer)
		pod := h.AwaitReady("app")
		awaitLogs(h, "to stdout", "to stderr")
		link := h.Shell("ls /var/log/containers")
		host.Equal(h, "whether "+link+" is named as shippers expect", linkName.MatchString(link), true)
		link = "/var/log/containers/" + link
		folder := "/var/log/pods/default_app-test-host_" + string(pod.UID) + "/main"
		host.Equal(h, "the link's target", h.Run("readlink", link), folder+"/0.log")
		host.Equal(h, "what a pattern for logs finds", h.Shell(`ls -A "$1" | grep log`, folder), "0.log")

		// Shippers often run as root without any capability.
		tail := h.Start("setpriv", "--bounding-set=-all", "--inh-caps=-all", "tail", "-n+1", "-F", "-s", "0.02", link)
		streams := []string{" stdout F to stdout", " stderr F to stderr"}
		if h.Runtime == host.Docker {
			streams = []string{`{"log":"to stdout\n","stream":"stdout"`, `{"log":"to stderr\n","stream":"stderr"`}
		}
		h.Eventually(func() error { return host.Missing(tail.Output(), streams...) })
		_, err := h.Try("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "cat", link)
		host.Equal(h, "whether another user is refused", err != nil, true)
		for batch := 1; batch <= 5; batch++ {
			h.Write(fmt.Sprint(out, "/go-", batch), "")
			h.Eventually(func() error { return host.Missing(tail.Output(), fmt.Sprintf("line-%d-400,", batch)) })
		}
		h.Lacks(berth(h, "logs", "app"), "line-1-1,")

		h.Write(out+"/exit", "")
		h.AwaitPod("app", func(pod *v1.Pod) bool { return pod.Status.ContainerStatuses[0].RestartCount >= 3 })
		h.Lacks(h.Shell(`ls -A "$1"; readlink /var/log/containers/*`, folder), "0.log", ".0.")
		remove(h)
		h.AwaitClean()
	})
}
