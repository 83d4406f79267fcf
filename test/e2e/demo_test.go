package e2e

import (
	"errors"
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
				demo := h.Start("env", "RUNTIME="+running, "AGENT_FLAGS=--cgroup-root="+h.Cgroup,
					"../../scripts/demo.sh", filepath.Dir(host.Program("berth-agent")), "../../examples")
				h.Eventually(func() error { return host.Missing(demo.Output(), "Ctrl-C") })
				addresses := regexp.MustCompile(`:  (http\S+)`).FindAllStringSubmatch(demo.Output(), -1)
				h.Contains(fetch(h, host.Get, addresses[0][1]), "Hello from Berth")
				h.Contains(fetch(h, host.Get, addresses[1][1]), "web-berth-demo")
				for _, command := range regexp.MustCompile(`:  kubectl (.*)`).FindAllStringSubmatch(demo.Output(), -1) {
					h.Run(host.Program("kubectl"), strings.Fields(command[1])...)
				}
				h.Eventually(func() error {
					page, err := host.Get("http://" + host.NodeIP + ":30080/")
					return errors.Join(err, host.Missing(page, "The front end", "The back end"))
				})

				demo.Interrupt()
				host.Equal(h, "exit code", demo.Wait(), 0)
				h.Lacks(h.Shell("ip -o link; iptables-save; nft list tables; ip route; ls /var/lib; cat /proc/[0-9]*/comm 2>/dev/null || true"), "berth", "BERTH", "10.58.", "\napp\n")
				if running == "" {
					h.Lacks(h.Shell("cat /proc/[0-9]*/comm 2>/dev/null || true"), "containerd")
				} else {
					h.AwaitClean()
				}
			})
		})
	}
}
