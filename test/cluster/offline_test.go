package cluster

import (
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"

	"berth/test/framework/host"
)

const (
	cachePath = host.RootDir + "/sources/api.json"
	// The cache has values in base64. Their objects' names are there sooner, in the pod.
	cachedPassword, cachedColour = "aHVudGVyMg", `"cmVk"`
)

// awaitStored waits for the files that the agent writes beside the start of its pods.
func awaitStored(h *host.Host, parts ...string) {
	h.T.Helper()
	h.Eventually(func() error {
		stored, _ := h.Try("cat", cachePath, host.RootDir+"/sources/network.json")
		return host.Missing(stored, parts...)
	})
}

func TestAssignedPodsRunAfterARebootWithoutTheControlPlane(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		c.createConfig()
		c.pods.Run(configured(h, "app"), h.Pod("unwanted"))
		awaitStored(h, `"unwanted"`, cachedPassword, cachedColour, `"range"`)
		host.Equal(h, "the modes", h.Run("stat", "-c", "%a %U", cachePath, host.RootDir+"/sources"), "600 root\n700 root")

		c.link.Down()
		c.Kubectl("delete", "pod", "unwanted", "--wait=false")
		c.agent.Crash(h.Reboot)
		h.Evidence.AwaitNth("app start", 2)
		h.Evidence.AwaitNth("unwanted start", 2)
		host.Equal(h, "the Secret", h.Evidence.Ask("app", "env", "PASSWORD"), "hunter2")
		awaitColour(h, "app", "red")
		h.Apply(h.Pod("static"))
		h.AwaitReady("static")
		h.AwaitStatus("/readyz", "[-]source-api failed")

		c.Start()
		c.setColour("blue")
		c.link.Up()
		awaitColour(h, "app", "blue")
		c.pods.AwaitGone("unwanted")
		h.Evidence.Expect(1, "unwanted SIGTERM")
		c.pods.Await("app", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
		c.pods.Await("static-"+host.NodeName, host.IsReady)
		h.Evidence.Expect(2, "app start")
	})
}

func TestWithoutTheCacheNothingIsStoredAndRunningPodsStay(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.createConfig()
		c.pods.Run(configured(h, "app"))
		awaitStored(h, cachedPassword)
		c.agent.Stop(syscall.SIGTERM)
		c.link.Down()
		h.StartAgent("--offline-cache=false")
		h.AwaitStatus("/pods", `"Kept"`, "the API server has not been read yet")
		c.link.Up()
		c.settle()
		h.Evidence.Undisturbed("app")
		host.Equal(h, "files with the Secret", h.Shell(`grep -rlE "hunter2|$2" "$1" || true`, host.RootDir, cachedPassword), "")
	})
}

func TestStaticPodsDoNotWaitForAKubeconfig(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Apply(h.Pod("static"))
		h.StartAgent("--kubeconfig=" + host.ControlPlaneDir + "/admin.kubeconfig")
		h.AwaitReady("static")
		h.AwaitStatus("/readyz", "cannot use the kubeconfig")
		h.PodsOf(h.StartControlPlane().Client).Await("static-"+host.NodeName, host.IsReady)
		h.Evidence.Undisturbed("static")
	})
}

func TestAJoinedNodeStaysInItsClusterUnderANewHostName(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app"))
		// With no stored name, as after an upgrade, the credentials tell it.
		c.agent.Crash(func() { h.Shell(`hostname dhcp-17; rm -f "$1/node.json"`, host.RootDir) })
		c.settle()
		h.Evidence.Undisturbed("app")
		host.Equal(h, "the nodes", c.Kubectl("get", "nodes", "-o", "name"), "node/"+host.NodeName)
	})
}
