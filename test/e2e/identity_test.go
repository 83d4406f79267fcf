package e2e

import (
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

func TestANodeKeepsItsNameUntilTheOverrideChangesIt(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		agent := h.StartAgent()
		run(h, withScratch(h.Pod("app", h.Container("app", "run", "--linger=1s")), v1.Volume{Name: "scratch"}))
		h.Evidence.Ask("app", "write", "/scratch/note=kept")
		for _, meanwhile := range []string{
			"hostname dhcp-17",
			"echo not_a_name >/proc/sys/kernel/hostname",
			// With no stored name, as after an upgrade, the labels tell it.
			"hostname dhcp-18; rm " + host.RootDir + "/node.json",
		} {
			agent.Crash(func() { h.Shell(meanwhile) })
			h.Eventually(func() error {
				// The agent may be starting over.
				pods, _ := h.Get(host.StatusURL + "/pods")
				return host.Missing(pods, `"name": "app-test-host"`, `"ready": true`)
			})
			settle(h)
			h.Evidence.Undisturbed("app")
		}
		host.Equal(h, "the emptyDir", h.Evidence.Ask("app", "read", "/scratch/note"), "kept")

		h.Name = "chosen"
		for _, flags := range [][]string{{"--hostname-override=chosen"}, nil} {
			agent.Stop(syscall.SIGTERM)
			agent = h.StartAgent(flags...)
			h.AwaitReady("app")
			h.Evidence.Await("app gone")
		}
		host.Equal(h, "whether the renamed pod waited for the first", h.Evidence.AwaitNth("app start", 2).After(h.Evidence.Await("app exit")), true)
		h.Evidence.Expect(1, "app SIGTERM")

		agent.Stop(syscall.SIGTERM)
		berth(h, "reset")
		h.Delete("app")
		agent = h.StartAgent()
		h.AwaitStatus("/node", `"name": "dhcp-18"`)
		h.AwaitStatus("/readyz", "[+]runtime ok")
		// A copy of the disk is another machine.
		agent.Crash(func() {
			h.Shell("hostname clone; rm -f /etc/machine-id; echo 0123456789abcdef0123456789abcdef >/etc/machine-id")
		})
		h.AwaitStatus("/node", `"name": "clone"`)
	})
}
