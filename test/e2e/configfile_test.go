package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"berth/test/framework/host"
)

func TestWithConfigurationFilesNoCommandNeedsAFlag(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		agent, plane := host.Program("berth-agent"), host.Program("berth-controlplane")
		h.Write("/etc/berth/controlplane.yaml", "dataDir: /var/lib/plane\r\nlisten: 127.0.0.1:7443\r\n")
		h.Write("/etc/berth/agent.yaml", "\uFEFFroot-dir: /var/lib/elsewhere\nhostnameOverride: Shed\nstaticPodPath: manifests\nmax-pods: 7\n"+
			"cgroup-root: "+h.Cgroup+"\neviction-hard: {}\nimage-gc-high-threshold: 100\nnode-labels:\n  site: garden\n")
		h.Name = "shed"
		h.Start(plane)
		var join string
		h.Eventually(func() (err error) {
			join, err = h.Try(plane, "token", "create")
			return err
		})
		joined := h.Run(agent, strings.Fields(join)[1:]...)
		h.Contains(joined, "Node shed has joined", "/var/lib/elsewhere/")
		h.Lacks(joined, "--root-dir")
		h.Contains(h.Run(plane, "claim", "list"), "shed")

		running := h.Start(agent, "--max-pods=9")
		h.Apply(h.Pod("web"))
		h.Eventually(func() error {
			node, _ := h.Try(host.Program("kubectl"), "--kubeconfig=/var/lib/plane/admin.kubeconfig", "get", "node", "shed", "-o=json")
			return host.Missing(node, `"site": "garden"`, `"pods": "9"`)
		})
		h.AwaitReady("web")
		h.Contains(h.Run(agent, "pods"), "web-shed")
		h.Contains(h.Run(agent, "__complete", "logs", "w"), "web-shed\n")
		// Under sudo, the shell completes as the user.
		h.Contains(h.Shell(`cp "$1" /run/agent; setpriv --reuid=65534 /run/agent __complete logs ""`, agent), "web-shed\n")

		running.Stop(syscall.SIGTERM)
		h.Run(agent, "reset")
		host.Equal(h, "containers after the reset", len(h.Containers()), 0)
		_, err := os.Stat(host.RootDir)
		host.Equal(h, "the default root folder is untouched", os.IsNotExist(err), true)

		h.Write("/etc/berth/agent.yaml", "max-pods: 7\nmanifest-url-header: [hunter2]\n")
		refused := h.Start(agent)
		host.Equal(h, "exit code", refused.Wait(), 2)
		h.Contains(refused.Output(), "'Name: value'", "/etc/berth/agent.yaml: line 2: manifest-url-header")
		h.Lacks(refused.Output(), "hunter2")
	})
}
