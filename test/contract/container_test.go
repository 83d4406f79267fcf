package contract

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"berth/runtime"
	"berth/test/framework/host"
)

func TestAContainerGoesFromCreatedToGone(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		awaitExit := s.watch()
		spec := s.spec("app", "run", "--code=7")
		id, err := s.Create(s.ctx, spec)
		h.Must(err)
		host.Equal(h, "state", s.inspect().Latest("app").State, runtime.Created)
		if _, err := s.Create(s.ctx, spec); err == nil {
			h.T.Error("the same run was created twice")
		}
		if _, err := s.CreateSandbox(s.ctx, runtime.SandboxSpec{Labels: s.pod, Cgroup: podCgroup()}); err == nil {
			h.T.Error("a pod got a second sandbox")
		}

		before := time.Now()
		h.Must(s.Runtime.Start(s.ctx, id))
		h.Must(s.Runtime.Start(s.ctx, id))
		h.Evidence.Await("app start")
		running := s.inspect().Latest("app")
		host.Equal(h, "state", running.State, runtime.Running)
		host.Equal(h, "started after the call", running.StartedAt.After(before), true)
		if s.Remove(s.ctx, id) == nil {
			h.T.Fatal("a running container was removed")
		}
		h.Must(s.Release(s.ctx, id))

		h.Must(s.Signal(s.ctx, id, syscall.SIGUSR1))
		h.Evidence.Await("app SIGUSR1")
		exited := awaitExit("app")
		host.Equal(h, "exit code", exited.Exit.Code, 7)
		host.Equal(h, "reason", exited.Exit.Reason, runtime.ReasonError)
		host.Equal(h, "exited after its start", exited.Exit.Time.After(exited.StartedAt), true)
		h.Must(s.Signal(s.ctx, id, syscall.SIGKILL))

		h.Must(s.Release(s.ctx, id))
		h.Must(s.Runtime.Start(s.ctx, id))
		released := s.inspect().Latest("app")
		host.Equal(h, "unreleased", released.Unreleased, false)
		host.Equal(h, "exit code after release", released.Exit.Code, 7)
		host.Equal(h, "exit time after release", released.Exit.Time.Equal(exited.Exit.Time), true)
		h.Evidence.Expect(1, "app start")

		for range 2 {
			h.Must(s.Remove(s.ctx, id))
			h.Must(s.Signal(s.ctx, id, syscall.SIGTERM))
			h.Must(s.RemoveSandbox(s.ctx, podUID))
		}
		host.Equal(h, "starting a removed container is ErrNotFound", errors.Is(s.Runtime.Start(s.ctx, id), runtime.ErrNotFound), true)
		pods, err := s.Runtime.Pods(s.ctx)
		h.Must(err)
		host.Equal(h, "pods left", len(pods), 0)
		if s.memory == nil {
			h.Must(s.RemoveCgroup(s.ctx, podUID))
			h.AwaitClean()
		}
	})
}

func TestAProgramThatCannotRunIsAnExit(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		spec := s.spec("app")
		spec.Command = []string{"/no-such-program"}
		id := s.run(spec)
		c := s.inspect().Latest("app")
		host.Equal(h, "state", c.State, runtime.Exited)
		host.Equal(h, "reason", c.Exit.Reason, runtime.ReasonStartError)
		host.Equal(h, "code", c.Exit.Code, 128)
		h.Contains(c.Exit.Message, "/no-such-program")
		h.Must(s.Remove(s.ctx, id))
	})
}

func TestLabelsComeBackWholeAndOnlyToTheirOwner(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		spec := s.spec("app")
		spec.Labels.Attempt, spec.Labels.PodIPs = 3, []string{"10.0.0.2", "fd00::2"}
		spec.Labels.Stop.PreStop = &v1.LifecycleHandler{Exec: &v1.ExecAction{Command: []string{"sh", strings.Repeat("é€", 5000)}}}
		s.run(spec)
		host.Equal(h, "labels", host.JSON(h, s.inspect().Latest("app").Labels), host.JSON(h, spec.Labels))
		host.Equal(h, "sandbox", host.JSON(h, s.inspect().Sandbox), host.JSON(h, &s.sandbox))

		for owner, want := range map[runtime.Owner]int{{Node: "node", Root: "/new"}: 1, {Node: "new", Root: "/root-dir"}: 1, {Node: "new", Root: "/new"}: 0} {
			other := s.connect(owner)
			pods, err := other.Pods(s.ctx)
			h.Must(err)
			pod, err := other.Inspect(s.ctx, podUID)
			h.Must(err)
			host.Equal(h, "pods seen", len(pods), want)
			host.Equal(h, "containers seen", len(pod.Containers), want)
			host.Equal(h, "sandbox seen", pod.Sandbox != nil, want == 1)
		}
	})
}
