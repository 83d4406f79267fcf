package contract

import (
	"syscall"
	"testing"

	"berth/runtime"
	"berth/test/framework/host"
)

// containerd forgets a shim's task if its caller dies at one moment of the task's creation. The test makes that state by hand.
func TestAShimThatContainerdHasForgottenEndsWithItsContainers(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		s := newSubject(h)
		awaitExit := s.watch()
		alone := s.run(s.spec("alone"))
		h.Must(s.Signal(s.ctx, alone, syscall.SIGKILL))
		awaitExit("alone")
		neighbor, sharing := s.run(s.spec("neighbor")), s.run(s.spec("sharing"))
		h.Must(s.Signal(s.ctx, sharing, syscall.SIGKILL))
		awaitExit("sharing")
		other := s.pod
		other.UID, other.PIDMode = "99999999-2222-3333-4444-555555555555", runtime.PIDsOfPod
		_, err := s.CreateSandbox(s.ctx, runtime.SandboxSpec{Labels: other, Cgroup: runtime.PodCgroup{UID: other.UID, Class: podCgroup().Class}})
		h.Must(err)
		for _, id := range []string{alone, sharing} {
			h.Run("ctr", "-n", "berth", "containers", "label", id, "io.berth.run.started=")
		}
		h.StopRuntime(syscall.SIGKILL)
		for _, id := range []string{alone, sharing, string(other.UID) + ".pid1"} {
			h.Shell(`bundle=/run/containerd/io.containerd.runtime.v2.task/berth/$1
				runc --root /run/containerd/runc/berth delete --force "$1"; umount -q "$bundle/rootfs" || true; rm -r --one-file-system "$bundle"`, id)
		}
		h.StartRuntime()

		for _, id := range []string{alone, sharing} {
			h.Eventually(func() error { return s.Remove(s.ctx, id) })
		}
		host.Equal(h, "the neighbor", s.inspect().Latest("neighbor").State, runtime.Running)
		h.Must(s.Signal(s.ctx, neighbor, syscall.SIGKILL))
		h.Eventually(func() error { return s.Remove(s.ctx, neighbor) })
		h.Must(s.RemoveSandbox(s.ctx, podUID))
		h.Must(s.RemoveSandbox(s.ctx, other.UID))
		h.Must(s.RemoveCgroup(s.ctx, podUID))
		h.Must(s.RemoveCgroup(s.ctx, other.UID))
		h.AwaitClean()
	})
}
