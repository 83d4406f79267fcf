package cluster

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

// The agents here have their insurance timers at an hour, so a pod that arrives at all has come by the watch.

func TestAQuietWatchSurvivesTenThousandWritesACompactionAndACut(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.StartEtcd()
		// The pods of the node that does not exist must outlast the writes, however slow those are.
		c := join(h, h.StartControlPlane("--etcd-servers="+host.EtcdURL, "--etcd-compaction-interval=1s", "--node-monitor-grace-period=1h"))
		c.createConfig()
		c.pods.Run(configured(h, "first"))
		quietSince := c.pods.Await("first", host.IsReady).ResourceVersion
		var writers errgroup.Group
		for writer := range 10 {
			writers.Go(func() error {
				other := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other", writer)}, Spec: v1.PodSpec{
					NodeName: "another", Containers: []v1.Container{{Name: "a", Image: "a"}},
				}}
				other, err := c.pods.Create(t.Context(), other, metav1.CreateOptions{})
				for write := 1; write < 1000 && err == nil; write++ {
					other.Status.Message = fmt.Sprint(write)
					other, err = c.pods.UpdateStatus(t.Context(), other, metav1.UpdateOptions{})
				}
				return err
			})
		}
		h.Must(writers.Wait())
		h.Eventually(func() error {
			_, err := c.pods.List(t.Context(), metav1.ListOptions{ResourceVersion: quietSince, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
			if !apierrors.IsResourceExpired(err) {
				return fmt.Errorf("the watch's version has not been compacted away: %v", err)
			}
			return nil
		})
		c.link.Down()
		c.link.Up()
		c.pods.Run(h.Pod("next"))
		c.setColour("blue")
		awaitColour(h, "first", "blue")
		h.Evidence.Undisturbed("first")
	})
}

func TestAConnectionThatDropsPacketsInSilenceIsReplaced(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.createConfig()
		c.pods.Run(configured(h, "first"), h.Pod("crasher"))
		c.link.Silence()
		c.setColour("blue")
		h.Evidence.Exit("crasher", 1)
		c.pods.Run(h.Pod("next"))
		awaitColour(h, "first", "blue")
		c.pods.Await("crasher", func(pod *v1.Pod) bool { return host.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
		h.Evidence.Undisturbed("first")
	})
}
