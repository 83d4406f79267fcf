package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"berth/test/framework/host"
)

// This is make run after its build.
func TestTheDemoServesItsPageAndCleansUp(t *testing.T) {
	t.Parallel()
	for _, running := range []string{"", host.Containerd, host.Docker} {
		t.Run("with-"+running, func(t *testing.T) {
			host.On(t, running, func(h *host.Host) {
				h.Outside()
				cluster := ""
				if running == host.Containerd {
					cluster = "1"
				}
				demo := h.Start("env", "RUNTIME="+running, "CLUSTER="+cluster, "AGENT_FLAGS=--cgroup-root="+h.Cgroup,
					"../../scripts/demo.sh", filepath.Dir(host.Program("berth-agent")), "../../examples")
				h.Eventually(func() error { return host.Missing(demo.Output(), "Ctrl-C") })
				addresses := regexp.MustCompile(`:  (http\S+)`).FindAllStringSubmatch(demo.Output(), -1)
				page, err := host.Get(addresses[0][1])
				h.Must(err)
				h.Contains(page, "Hello from Berth", "This is visit 1.")
				h.Contains(fetch(h, host.Get, addresses[1][1]), "<title>")
				h.Contains(h.Shell(regexp.MustCompile(`:  sudo (.*)`).FindStringSubmatch(demo.Output())[1]), "deployment.apps/web", "pod/db-0")
				if cluster != "" {
					command := strings.Fields(regexp.MustCompile(`:  kubectl (.*)`).FindStringSubmatch(demo.Output())[1])
					h.Eventually(func() error { return host.Missing(h.Run(host.Program("kubectl"), command...), "pod/db-0-berth-demo") })
				}

				demo.Interrupt()
				host.Equal(h, "exit code", demo.Wait(), 0)
				h.Lacks(h.Shell("ip -o link; iptables-save; nft list tables; ip route; ls /var/lib; cat /proc/[0-9]*/comm 2>/dev/null || true"), "berth", "BERTH", "10.58.", "10.56.", "example-web", "redis-server")
				if running == "" {
					h.Lacks(h.Shell("cat /proc/[0-9]*/comm 2>/dev/null || true"), "containerd")
				} else {
					h.AwaitClean()
				}
			})
		})
	}
}
