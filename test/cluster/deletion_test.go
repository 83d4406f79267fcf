package cluster

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth/test/framework/host"
)

func TestADeletedPodGoesOnlyAfterItsExitIsWritten(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app", withPreStop(h.Container("app", "run", "--code=7"), "--gated")))
		history := c.pods.Follow("app")
		c.Kubectl("delete", "pod", "app", "--wait=false")
		h.Evidence.Await("app.preStop start")
		h.Contains(c.Kubectl("get", "pod", "app"), "Terminating")
		c.AwaitKubectl("describe pod app", "runs its preStop hook", "Killing")
		h.Evidence.Expect(0, "app SIGTERM")
		h.Evidence.Open("app.preStop")
		versions := history()
		host.Equal(h, "containers at the pod's removal", len(h.Containers()), 0)
		host.Equal(h, "the exit code", lastExit(versions), 7)
		host.Equal(h, "the phase", versions[len(versions)-1].Status.Phase, v1.PodFailed)
		h.AwaitClean()
	})
}

func TestALaterDeleteShortensThePeriodWithNoSecondHookOrSignal(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		pod := h.Pod("app", withPreStop(h.Container("app", "run", "--stubborn")))
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
		c.pods.Run(pod)
		history, began := c.pods.Follow("app"), time.Now()
		h.Must(c.pods.Delete(t.Context(), "app", *metav1.NewDeleteOptions(300)))
		signalled := h.Evidence.Await("app SIGTERM")
		h.Must(c.pods.Delete(t.Context(), "app", *metav1.NewDeleteOptions(6)))
		h.Must(c.pods.Delete(t.Context(), "app", *metav1.NewDeleteOptions(100)))
		h.Between("the grace period", began, h.Evidence.Await("app gone"), 6*time.Second, signalled.Sub(began)+6*time.Second+host.Slack)
		h.Evidence.Expect(1, "app.preStop start", "app SIGTERM")
		host.Equal(h, "the exit code", lastExit(history()), 137)
	})
}

func TestAForcedDeletionStopsThePodBeforeItsSuccessorStarts(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app", withPreStop(h.Container("old", "run", "--stubborn"))))
		c.Kubectl("delete", "pod", "app", "--force")
		c.pods.Run(h.Pod("app", h.Container("new")))
		h.Between("signal to kill", h.Evidence.Await("old SIGTERM"), h.Evidence.Await("old gone"), 2*time.Second-host.WitnessLag, 2*time.Second+host.Slack)
		h.Between("the hand-over", h.Evidence.Await("old gone"), h.Evidence.Await("new start"), 0, time.Minute)
		h.Evidence.Expect(0, "old.preStop start")
	})
}

func TestPodsThatNeverStartedAreFinalized(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		c := start(h)
		noImage, unsupported := h.Pod("no-image"), h.Pod("unsupported")
		noImage.Spec.Containers[0].Image = h.Registry.Address + "/absent:1"
		unsupported.Spec.Volumes = append(unsupported.Spec.Volumes, v1.Volume{Name: "far", VolumeSource: v1.VolumeSource{CSI: &v1.CSIVolumeSource{Driver: "nas"}}})
		for _, pod := range []*v1.Pod{noImage, unsupported, configured(h, "no-secret")} {
			c.pods.Assign(pod)
		}
		c.AwaitKubectl("get pods", "ErrImagePull", "Unsupported", "CreateContainerConfigError")
		c.Kubectl("delete", "pods", "--all", "--grace-period=3600")
		h.AwaitClean()
	})
}

func TestPodsDeletedWhileTheAgentWasDownGetTheirWholePeriod(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h)
		c.pods.Run(h.Pod("app", withPreStop(h.Container("app", "run", "--stubborn"))), h.Pod("forced", withPreStop(h.Container("forced"))))
		history := c.pods.Follow("app")
		var back time.Time
		c.agent.Crash(func() {
			c.pods.Assign(h.Pod("unseen"))
			c.Kubectl("delete", "pod", "app", "unseen", "--grace-period=3", "--wait=false")
			c.Kubectl("delete", "pod", "forced", "--force")
			// No TTL removes a pod whose period is over.
			c.pods.Await("app", func(pod *v1.Pod) bool { return time.Since(pod.DeletionTimestamp.Time) > 2*time.Second })
			back = time.Now()
		})
		h.Between("the grace period", back, h.Evidence.Await("app gone"), 3*time.Second, time.Minute)
		host.Equal(h, "the exit code", lastExit(history()), 137)
		c.pods.AwaitGone("unseen")
		h.AwaitClean()
		h.Evidence.Expect(1, "app.preStop start", "app SIGTERM", "forced.preStop start", "forced SIGTERM")
		h.Evidence.Expect(0, "unseen start")
	})
}

func TestAnExitStatusOutlastsAnOutageAndACrash(t *testing.T) {
	host.OnBoth(t, func(h *host.Host) {
		c := start(h, "--offline-cache=false")
		pod := h.Pod("app", h.Container("app", "run", "--stubborn"))
		pod.Finalizers = []string{"example.com/hold"}
		c.pods.Run(pod)
		c.Kubectl("delete", "pod", "app", "--wait=false")
		h.Evidence.Await("app SIGTERM")
		c.link.Down()
		h.Evidence.Exit("app", 5)
		h.AwaitStatus("/pods", `"exitCode": 5`)
		c.agent.Crash(func() {})
		h.AwaitStatus("/pods", `"exitCode": 5`)
		c.link.Up()
		finalized := c.pods.Await("app", func(pod *v1.Pod) bool { return *pod.DeletionGracePeriodSeconds == 0 })
		host.Equal(h, "the exit code", lastExit([]*v1.Pod{finalized}), 5)
		h.AwaitClean()
		c.Kubectl("patch", "pod", "app", "-p", `{"metadata":{"finalizers":null}}`)
		c.pods.AwaitGone("app")
		h.AwaitStatus("/pods", `"items": []`)
	})
}
