// Package contract holds the one suite that every runtime back end must pass.
package contract

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/runtime"
	"berth/runtime/containerd"
	"berth/runtime/docker"
	"berth/test/host"
	"berth/test/memruntime"
)

func TestMain(m *testing.M) { os.Exit(host.Main(m)) }

const podUID = types.UID("11111111-2222-3333-4444-555555555555")

// subject is a back end with one pod's sandbox.
type subject struct {
	*host.Host
	runtime.Runtime
	ctx     context.Context
	pod     runtime.PodLabels
	sandbox runtime.Sandbox
	image   runtime.Image
	// memory is nil on a host with a real runtime.
	memory *memruntime.Daemon
}

func (s *subject) connect(owner runtime.Owner) (backend runtime.Runtime) {
	var err error
	switch s.Host.Runtime {
	case host.Docker:
		backend, err = docker.New(docker.Options{Socket: host.DockerSocket, Owner: owner})
	case host.Containerd:
		backend, err = containerd.New(containerd.Options{Socket: host.ContainerdSocket, Owner: owner, SandboxDir: "/run/berth/sandboxes", CgroupRoot: s.Cgroup})
	default:
		backend = s.memory.Connect(owner)
	}
	s.Must(err)
	return backend
}

func (s *subject) setDown(down bool) {
	switch {
	case s.memory != nil:
		s.memory.SetDown(down)
	case down:
		s.StopRuntime(syscall.SIGKILL)
	default:
		s.StartRuntime()
	}
}

// contract runs one clause against each back end, and against the in-memory runtime.
func contract(t *testing.T, clause func(h *host.Host, s *subject)) {
	kernelContract(t, clause)
	t.Run("memory", func(t *testing.T) { host.On(t, "", func(h *host.Host) { clause(h, newSubject(h)) }) })
}

func newSubject(h *host.Host) *subject {
	s := &subject{ctx: h.T.Context(), Host: h, pod: runtime.PodLabels{
		Owner: runtime.Owner{Node: "node", Root: "/root-dir"}, Source: "file", Namespace: "space", Name: "pod", UID: podUID,
		Started: time.Unix(1700000000, 5).UTC(),
	}}
	if h.Runtime == "" {
		s.memory = memruntime.New(newHostWorld(h))
	}
	s.Runtime = s.connect(s.pod.Owner)
	var err error
	s.image, err = s.Pull(s.ctx, runtime.PullRequest{Reference: h.Registry.Workload()})
	h.Must(err)
	s.sandbox, err = s.CreateSandbox(s.ctx, runtime.SandboxSpec{Labels: s.pod, Hostname: "the-pod"})
	h.Must(err)
	return s
}

func (s *subject) spec(name string, args ...string) runtime.ContainerSpec {
	return runtime.ContainerSpec{
		Labels: runtime.ContainerLabels{
			Pod: s.pod, Name: name, SandboxID: s.sandbox.ID, Stop: runtime.StopRules{GracePeriod: 7 * time.Second, Signal: syscall.SIGTERM},
		},
		Sandbox: s.sandbox, Image: s.image, Args: args, Env: []string{"WORKLOAD=" + name},
		Mounts: []runtime.Mount{{Source: s.Evidence.Dir, Target: "/evidence"}},
		Log:    runtime.Log{Path: filepath.Join(s.Dir, name+".log"), MaxBytes: 1 << 20, MaxFiles: 2},
	}
}

func (s *subject) run(spec runtime.ContainerSpec) string {
	s.T.Helper()
	id, err := s.Create(s.ctx, spec)
	s.Must(err)
	s.Must(s.Runtime.Start(s.ctx, id))
	return id
}

func (s *subject) inspect() runtime.Pod {
	s.T.Helper()
	pod, err := s.Inspect(s.ctx, podUID)
	s.Must(err)
	return pod
}

// watch returns a function that waits, by events alone, until a container has exited.
func (s *subject) watch() (awaitExit func(name string) runtime.Container) {
	events := make(chan types.UID, 100)
	_, err := s.Watch(s.ctx, func(uid types.UID) { events <- uid })
	s.Must(err)
	return func(name string) runtime.Container {
		s.T.Helper()
		for {
			select {
			case uid := <-events:
				host.Equal(s.Host, "the event's pod", uid, podUID)
			case <-time.After(30 * time.Second):
				s.T.Fatalf("no event told of the exit of %s", name)
			}
			if c := s.inspect().Latest(name); c.State == runtime.Exited {
				return *c
			}
		}
	}
}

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
		if _, err := s.CreateSandbox(s.ctx, runtime.SandboxSpec{Labels: s.pod}); err == nil {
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

func TestTheImageSuppliesWhatTheSpecLeavesOut(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		reference := h.Registry.Push("configured:1", registryv1.Config{
			Entrypoint: []string{"/workload", "run"}, Cmd: []string{"--code=1"}, Env: []string{"A=image", "B=image"}, StopSignal: "SIGQUIT",
		}, nil)
		_, err := s.Image(s.ctx, reference)
		host.Equal(h, "an absent image is ErrNotFound", errors.Is(err, runtime.ErrNotFound), true)
		pulled, err := s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		s.image, err = s.Image(s.ctx, reference)
		h.Must(err)
		host.Equal(h, "image", s.image, pulled)
		host.Equal(h, "stop signal", pulled.StopSignal, "SIGQUIT")
		h.Contains(pulled.ID, h.Registry.Address+"/configured@sha256:")

		plain, withArgs, withCommand := s.spec("plain"), s.spec("args", "--code=2"), s.spec("command")
		withCommand.Command = []string{"/workload", "run"}
		withCommand.Env = append(withCommand.Env, "B=spec")
		for _, spec := range []runtime.ContainerSpec{plain, withArgs, withCommand} {
			s.run(spec)
		}
		for _, check := range [][4]string{
			{"plain", "args", "", "/workload run --code=1"}, {"args", "args", "", "/workload run --code=2"}, {"command", "args", "", "/workload run"},
			{"command", "env", "A", "image"}, {"command", "env", "B", "spec"},
		} {
			host.Equal(h, strings.Join(check[:3], " "), h.Evidence.Ask(check[0], check[1], check[2]), check[3])
		}
		if _, err := s.Pull(s.ctx, runtime.PullRequest{Reference: h.Registry.Address + "/absent:1"}); err == nil {
			h.T.Error("pulled an image that the registry lacks")
		}
	})
}

func TestTheListOfImagesFollowsPullsAndRemovals(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		listed := func(name string) (found []runtime.StoredImage) {
			all, err := s.ListImages(s.ctx)
			h.Must(err)
			return slices.DeleteFunc(all, func(image runtime.StoredImage) bool { return !slices.Contains(image.Names, name) })
		}
		reference := h.Registry.Push("listed:1", registryv1.Config{}, map[string][]byte{"/extra": []byte("more")})
		host.Equal(h, "entries before the pull", len(listed(reference)), 0)
		pulled, err := s.Pull(s.ctx, runtime.PullRequest{Reference: reference})
		h.Must(err)
		_, err = s.Pull(s.ctx, runtime.PullRequest{Reference: pulled.ID})
		h.Must(err)
		found := listed(pulled.ID)
		if len(found) != 1 || !slices.Contains(found[0].Names, reference) || found[0].Bytes < 100_000 {
			h.T.Errorf("got %+v, want one entry with the tag, the digest and the workload's size", found)
		}
		h.Must(s.RemoveImage(s.ctx, reference, pulled.ID))
		host.Equal(h, "entries after the removal", len(listed(reference)), 0)
		host.Equal(h, "entries of another image", len(listed(h.Registry.Workload())), 1)
	})
}

func TestAHookRunsOnceAndOutlivesItsCaller(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app"))
		hook, err := s.PrepareHook(s.ctx, id, "first", []string{"/workload", "hook", "--gated", "--code=5", "--say=output"})
		h.Must(err)
		ctx, cancel := context.WithCancel(s.ctx)
		abandoned := make(chan error)
		go func() {
			_, err := s.RunHook(ctx, id, hook)
			abandoned <- err
		}()
		h.Evidence.Await("app.hook start")
		// The runtime has the hook's start behind it once it serves the container's next command.
		quick, err := s.PrepareHook(s.ctx, id, "quick", []string{"/workload", "quick"})
		h.Must(err)
		code, err := s.RunHook(s.ctx, id, quick)
		h.Must(err)
		host.Equal(h, "exit code", code, 0)
		cancel()
		host.Equal(h, "the abandoned wait fails", <-abandoned != nil, true)

		h.Evidence.Open("app.hook")
		for range 2 {
			code, err := s.connect(s.pod.Owner).RunHook(s.ctx, id, hook)
			h.Must(err)
			host.Equal(h, "exit code", code, 5)
		}
		h.Evidence.Expect(1, "app.hook start")

		missing, err := s.PrepareHook(s.ctx, id, "missing", []string{"/no-such-program"})
		h.Must(err)
		if code, err := s.RunHook(s.ctx, id, missing); err == nil && code == 0 {
			h.T.Error("a hook without a program succeeded")
		}
	})
}

func TestAnAbsentDaemonIsErrUnavailable(t *testing.T) {
	contract(t, func(h *host.Host, s *subject) {
		id := s.run(s.spec("app"))
		ended, err := s.Watch(s.ctx, func(types.UID) {})
		h.Must(err)
		s.setDown(true)
		streamErr := <-ended
		_, watchErr := s.Watch(s.ctx, func(types.UID) {})
		_, inspectErr := s.Inspect(s.ctx, podUID)
		_, imageErr := s.Image(s.ctx, h.Registry.Workload())
		for _, err := range []error{streamErr, watchErr, inspectErr, imageErr, s.Signal(s.ctx, id, syscall.SIGTERM), s.Remove(s.ctx, id)} {
			if !errors.Is(err, runtime.ErrUnavailable) {
				h.T.Errorf("got %v, want ErrUnavailable", err)
			}
		}
		s.setDown(false)
		h.Eventually(func() error {
			_, err := s.Inspect(s.ctx, podUID)
			return err
		})
		host.Equal(h, "state", s.inspect().Latest("app").State, runtime.Running)
	})
}
