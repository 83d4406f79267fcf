package cluster

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// goesBack makes changes between save and restore, and checks that the node follows the restored store.
func goesBack(c *cluster, save, restore func()) {
	h := c.h
	c.createConfig()
	c.pods.Run(configured(h, "kept"), h.Pod("revived"), h.Pod("crasher"))
	save()
	for i := range 200 {
		_, err := c.Client.CoreV1().ConfigMaps("default").Create(h.T.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler", i)}}, metav1.CreateOptions{})
		h.Must(err)
	}
	c.Kubectl("delete", "pod", "revived")
	c.pods.Run(h.Pod("forgotten", withPreStop(h.Container("forgotten"))))
	c.setColour("blue")
	awaitColour(h, "kept", "blue")
	h.Evidence.Exit("crasher", 1)
	restarted := func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 }
	c.pods.Await("crasher", restarted)

	restore()
	c.pods.AwaitGone("forgotten")
	c.pods.Run(h.Pod("next"))
	h.Evidence.AwaitNth("revived start", 2)
	h.Evidence.Await("forgotten gone")
	h.Evidence.Expect(1, "forgotten.preStop start")
	awaitColour(h, "kept", "red")
	c.pods.Await("crasher", restarted)
	h.Evidence.Undisturbed("kept")
}

func TestTheNodeFollowsARestoredSnapshot(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		goesBack(c, func() { c.Command("snapshot", "save", h.Dir+"/snapshot") }, func() {
			c.Restart(func() { c.Command("snapshot", "restore", h.Dir+"/snapshot") })
		})
	})
}

func TestTheNodeFollowsAnExternalEtcdThatGoesBackUnderTheControlPlane(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		etcd := h.StartEtcd()
		whileStopped := func(script string) func() {
			return func() {
				etcd.Stop(syscall.SIGTERM)
				h.Shell(script, host.EtcdDir)
				etcd = h.StartEtcd()
			}
		}
		goesBack(join(h, h.StartControlPlane("--etcd-servers="+host.EtcdURL)), whileStopped(`cp -a "$1" "$1.old"`), whileStopped(`rm -r "$1"; mv "$1.old" "$1"`))
	})
}

func TestAFinalDeleteFromBeforeARestoreSparesTheRestoredPod(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c, deletes := startWithHeldDeletes(h)
		c.pods.Run(h.Pod("app"))
		c.Command("snapshot", "save", h.Dir+"/snapshot")
		c.Kubectl("delete", "pod", "app", "--wait=false")
		send := deletes.await("app")
		c.Restart(func() { c.Command("snapshot", "restore", h.Dir+"/snapshot") })
		h.Evidence.AwaitNth("app start", 2)
		host.Equal(h, "the answer to the late delete", send(), http.StatusConflict)
		c.pods.Await("app", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.DeletionTimestamp == nil })

		// Any other change only delays the removal.
		c.Kubectl("delete", "pod", "app", "--wait=false")
		send = deletes.await("app")
		c.Kubectl("label", "pod", "app", "changed=meanwhile")
		host.Equal(h, "the answer to the outdated delete", send(), http.StatusConflict)
		host.Equal(h, "the answer to the next", deletes.await("app")(), http.StatusOK)
		c.pods.AwaitGone("app")

		// The agent's own last status is no such change.
		c.pods.Assign(configured(h, "never-started"))
		c.AwaitKubectl("get pods", "CreateContainerConfigError")
		c.Kubectl("delete", "pod", "never-started", "--wait=false")
		host.Equal(h, "the answer to its first delete", deletes.await("never-started")(), http.StatusOK)
	})
}
